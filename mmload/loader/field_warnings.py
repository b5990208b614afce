"""Warnings about fields that load without an error, but hardly as the user meant them."""

import difflib
import warnings

from mmload.batch.spec import BatchSpec
from mmload.dataset.table import Table
from mmload.errors import listed


def warn_of_absent_parts(spec: BatchSpec, table: Table) -> None:
    """Warn of each optional field that no sample has a part for. Any other field would raise."""
    for name, field in spec.fields.items():
        if not (field._optional and field._selector):
            continue
        if wanted := field._selector.absent_name(name, table, spec.registry):
            names = table.part_names or {}
            nearest = difflib.get_close_matches(wanted.casefold(), names, n=1, cutoff=0.4)
            warnings.warn(
                f"The optional field {name!r} reads {wanted!r}, which no sample was found to have "
                f"(they have: {listed(sorted(names.values()))})."
                + "".join(f" Did you mean {names[each]!r}?" for each in nearest),
                stacklevel=3,
            )
