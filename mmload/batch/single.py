"""Takes a few samples through the loader's steps, in the caller and into no batch."""

from collections.abc import Mapping, Sequence
from typing import Any

from mmload.batch.job import Row, locations_of
from mmload.batch.locator import Locator
from mmload.batch.spec import BatchSpec
from mmload.dataset.table import Record
from mmload.fields.base import BaseField
from mmload.fields.selection import Part
from mmload.loader import rows
from mmload.order.plan import Pick
from mmload.pipeline.meters import set_current_keys
from mmload.storage.location import Location
from mmload.storage.storage import Storage


def read_parts(parts: Sequence[Part], storage: Storage) -> list[Part]:
    """Return the parts with their bytes. Raises `SampleError` for a file that is missing."""
    fetched = storage.fetch_now([p.content for p in parts if isinstance(p.content, Location)])
    return [rows.filled(part, fetched) for part in parts]


def load_one(
    record: Record, fields: Mapping[str, BaseField], storage: Storage, seed: int
) -> dict[str, Any]:
    """Return a sample's values, or raise its `SampleError`."""
    (row,) = load_rows([record], fields, storage, seed)
    if row.error:
        raise rows.first_error([row])
    return dict(row.values)


def load_rows(
    records: Sequence[Record], fields: Mapping[str, BaseField], storage: Storage, seed: int = 0
) -> list[Row]:
    """Return each sample with its values or its error. Their files are fetched together."""
    recipe = BatchSpec(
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
    locator = Locator(recipe, records.__getitem__)
    located = [locator.row(Pick(number, seed)) for number in range(len(records))]
    fetched = storage.fetch_now(locations_of(located))
    rows.decode(
        recipe,
        dict(enumerate(located)),
        fetched,
        {},
        storage,
        lambda row: set_current_keys(row.key),
    )
    return located
