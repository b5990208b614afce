"""`Packs`, the batch sampler that places several sequences end to end in each row."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from mmload import options
from mmload.dataset.sample import Sample
from mmload.dataset.table import Table
from mmload.errors import DatasetError
from mmload.order.layout import Numbers, type_for
from mmload.order.packers import SplitPacker, WholePacker
from mmload.samplers.sample_lengths import checked_length

_MOST_TOKENS = 2**40


class Packs:
    """A batch sampler that fills rows of a fixed length with several samples each.

    Pass it as a loader's `batch_sampler`, and set `packed=True` on the fields to pack. Those fields
    have the shape `(rows, max_total)` at every step and on every rank, and every token comes once
    in each epoch. Samples are not sorted by length. So without the loader's `shuffle`, they come
    nearly in the dataset's order, and with `split=True` exactly in that order.

    The samples at the end of an epoch are spread over the rows of the last step, or the last few
    steps. A row is empty only if there are fewer samples than rows. With `drop_last=True`, the rows
    that do not fill a step are dropped instead.

    To resume in the middle of an epoch, keep the same lengths, `max_total`, `rows` and `split`.
    Otherwise `load_state_dict` raises `StateError`. The world size may change.

    Args:
        length: Where to find each sample's number of tokens, in any form that `Buckets` accepts. By
            default, the loader measures the packed fields, after its `transform` if it has one, and
            uses each sample's longest field. A sample that is shorter than its stated length leaves
            padding, and a longer one raises `SampleError`. A sample of length 0 is still in a
            batch, with no tokens.
        max_total: The number of tokens in a row. Without `split`, a longer sample raises
            `DatasetError` before the first batch.
        rows: The number of rows in each rank's batch. Leave it out if the loader has a
            `global_batch_size`, which then counts rows.
        split: Whether a sample may continue in the next row or batch. Only the end of an epoch then
            has padding.
        pad_values: More keys to pack, each with its padding value, as in `{"labels": -100}`. A key
            names a value that the loader's `transform` adds, or an `Array` field such as a loss
            mask. Every sample must have that key, with one entry for each token. A key may also
            name a packed field, to set that field's padding.
    """

    def __init__(
        self,
        length: str | Callable[[Sample], float] | Sequence[float] | None = None,
        *,
        max_total: int,
        rows: int = 1,
        split: bool = False,
        pad_values: Mapping[str, float] | None = None,
    ) -> None:
        pad_values = {} if pad_values is None else pad_values
        if not isinstance(pad_values, Mapping) or not all(type(key) is str for key in pad_values):
            raise TypeError(
                f"pad_values={pad_values!r} must map keys to numbers, as in {{'labels': -100}}."
            )
        for key, value in pad_values.items():
            if not isinstance(value, bool) and value == value:
                options.number(f"pad_values[{key!r}]", value, least=-math.inf)
        self._length = checked_length(length, may_be_none=True)
        self._rule = (SplitPacker if split else WholePacker)(
            options.integer("max_total", max_total), options.integer("rows", rows), dict(pad_values)
        )

    def __call__(self, epoch: int, rng: np.random.Generator) -> list[list[int]]:
        """Raise `TypeError`, since lists of indices cannot say where the rows end."""
        raise TypeError("Packs needs a dataset: pass it as a loader's batch_sampler.")

    def _options(self) -> list[object]:
        """Return the options that decide the order."""
        rule = self._rule
        return ["Packs", rule.max_total, rule.rows, isinstance(rule, SplitPacker)]

    def _checked(self, lengths: Numbers, table: Table) -> Numbers:
        """Return the lengths as integers, or raise if one cannot be packed."""
        if lengths.dtype.kind == "f":
            is_bad = (lengths != np.floor(lengths)) | (lengths > _MOST_TOKENS)
            if is_bad.any():
                raise DatasetError(
                    f"Sample {table.sample(bad := int(is_bad.argmax())).key!r} has the length "
                    f"{lengths[bad]}, and Packs needs a count of tokens. Give it a length= that "
                    "returns whole numbers."
                )
        longest, max_total = int(lengths.max(initial=0)), self._rule.max_total
        if longest > max_total and isinstance(self._rule, WholePacker):
            others = np.count_nonzero(lengths > max_total) - 1
            raise DatasetError(
                f"Sample {table.sample(int(lengths.argmax())).key!r} has {longest:,} tokens, which "
                f"is over max_total={max_total}{f' (as are {others:,} more)' if others else ''}. "
                "Pass split=True or a larger max_total, or leave such samples out with "
                "dataset.filter."
            )
        return lengths.astype(type_for(longest))
