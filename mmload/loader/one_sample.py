"""Takes a single sample through the loader's steps, in the caller and into no batch."""

from collections.abc import Mapping, Sequence
from typing import Any

from mmload.dataset.table import Record
from mmload.fields.base import BaseField
from mmload.fields.selection import Part
from mmload.loader import rows
from mmload.loader.locating import Locator
from mmload.loader.recipe import Recipe
from mmload.order.plan import Pick
from mmload.storage.merging import Location
from mmload.storage.storage import Storage


def read_parts(parts: Sequence[Part], storage: Storage) -> list[Part]:
    """Return the parts with their bytes. Raises `SampleError` for a file that is missing."""
    fetched = storage.fetch_now([p.content for p in parts if isinstance(p.content, Location)])
    return [rows.filled(part, fetched) for part in parts]


def load_one(
    record: Record, fields: Mapping[str, BaseField], storage: Storage, seed: int
) -> dict[str, Any]:
    """Return a sample's values, or raise its `SampleError`."""
    recipe = Recipe(
        fields=dict(fields),
        registry=storage.registry,
        transform=None,
        collate=None,
        batch_transform=None,
        output="torch",
        on_error="skip",
        keeps_rows=False,
        stand_in_attempts=None,
    )
    row = Locator(recipe, lambda _: record).row(Pick(sample=0, seed=seed))
    rows.decode(recipe, {0: row}, storage.fetch_now(row.locations()), {}, lambda _: None)
    if row.error:
        raise rows.first_error([row])
    return dict(row.values)
