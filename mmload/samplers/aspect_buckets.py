"""`AspectBuckets`, the batch sampler that puts images of similar shape together."""

import dataclasses
import functools
import itertools
from collections.abc import Iterator, Mapping

import numpy as np

from mmload import options
from mmload.dataset.table import Table
from mmload.errors import listed
from mmload.fields.base import BaseField
from mmload.fields.image.field import Image
from mmload.fields.image.geometry import Size
from mmload.order.permutation import Indices, permute
from mmload.order.plan import Step, stand_ins
from mmload.samplers.batch_samplers import Sampled
from mmload.samplers.buckets import seed_of
from mmload.samplers.measuring.image_sizes import ImageSizes
from mmload.samplers.measuring.kept_numbers import Numbers
from mmload.storage.storage import Storage

_UNKNOWN = -1
_ALIKE_STAND_INS = 8  # After so many bad ones of the batch's shape, any sample may stand in.


class AspectBuckets:
    """A batch sampler that puts images of similar shape together, to reduce cropping.

    Pass it as a loader's `batch_sampler`, and list the allowed sizes in the image's field, as in
    `Image(size=[(512, 512), (448, 576)])`. Each image gets the size with the nearest aspect ratio.
    If several sizes have that ratio, it gets the one nearest in area. Each batch has one size,
    which also applies to other `Image` fields that list the same sizes. At any one step, different
    ranks may have different sizes.

    An image's original size comes from the sample's `width` and `height` columns, as they are.
    Without those, it comes from the file's header, and is turned upright unless the field has
    `exif=False`. An unreadable image is put with the commonest size, and fails in its batch
    according to `on_error`. A stand-in gets the size of its batch.

    With the loader's `shuffle=True`, each epoch has different batches in a random order. Without
    it, the batches come in the order of their first samples. Each size can leave one short batch in
    an epoch. `drop_last=True` drops those batches, so a size with fewer than `batch_size` images is
    then never used.

    Args:
        field: The name of the `Image` field that lists the sizes, among the loader's fields.
        batch_size: The number of samples in each rank's batch.
    """

    def __init__(self, field: str, *, batch_size: int) -> None:
        if not isinstance(field, str):
            raise TypeError(f"AspectBuckets needs a field's name, such as 'image', not {field!r}.")
        self._field = field
        self._batch_size = options.integer("batch_size", batch_size)

    def __call__(self, epoch: int, rng: np.random.Generator) -> list[list[int]]:
        """Raise `TypeError`, since only a loader has the images that decide the batches."""
        raise TypeError("AspectBuckets needs a dataset: pass it as a loader's batch_sampler.")


class BoundAspectBuckets:
    """An `AspectBuckets` with its loader's dataset. A bucket is an index into the field's sizes."""

    def __init__(
        self,
        buckets: AspectBuckets,
        table: Table,
        fields: Mapping[str, BaseField],
        storage: Storage,
        seed: int | None,
    ) -> None:
        field = fields[buckets._field]
        assert isinstance(field, Image), "`check_sizes` comes first."
        self.batch_size = buckets._batch_size
        self._sizes = _sizes_of(field)
        self._images = ImageSizes(table, buckets._field, field, storage)
        self._sequence = table.sequence(lambda size: 1)
        self._seed = seed

    def __call__(self, lap: int) -> Sampled:
        count, seed = self._sequence.count, seed_of(lap, self._seed)
        samples, _ = self._sequence.at(positions := np.arange(count), lap, self._seed)
        if seed is not None:  # Otherwise a mix's order would decide which samples are left over.
            samples = samples[permute(positions, count, seed)]
        buckets, size = self._buckets[samples], self.batch_size
        members = (np.flatnonzero(buckets == n).tolist() for n in range(len(self._sizes)))
        batches = [own[at : at + size] for own in members for at in range(0, len(own), size)]
        batches.sort()
        if seed is not None:
            batches = [batches[n] for n in permute(np.arange(len(batches)), len(batches), seed + 1)]
        return samples[[n for batch in batches for n in batch]], [len(batch) for batch in batches]

    def size_of(self, step: Step) -> Size:
        return self._sizes[self._buckets.item(step.samples.item(0))]

    def stand_ins(self, step: Step, row: int) -> Iterator[Step]:
        """Yield a few candidates from the step's own bucket, which need the least cropping."""
        members = self._members[self._buckets.item(step.samples.item(0))]
        for each in itertools.islice(stand_ins(step, row, len(members)), _ALIKE_STAND_INS):
            yield dataclasses.replace(each, samples=members[each.samples])

    @functools.cached_property
    def _buckets(self) -> Indices:
        """Each sample's bucket.

        An image of unknown size will probably fail. It joins the largest bucket, so that its batch
        still has good images.
        """
        blocks = self._images.blocks(self._sequence.samples)
        buckets = np.concatenate([np.empty(0, np.int64), *map(self._nearest, blocks)])
        is_unknown = buckets == _UNKNOWN
        buckets[is_unknown] = np.bincount(buckets[~is_unknown], minlength=1).argmax()
        return buckets

    @functools.cached_property
    def _members(self) -> list[Indices]:
        return [np.flatnonzero(self._buckets == n) for n in range(len(self._sizes))]

    def _nearest(self, images: Numbers) -> Indices:
        """Return the bucket nearest in aspect ratio, and among equals the one nearest in area."""
        ratios = images[:, None] / np.array(self._sizes)
        # Rounded, so that machines whose logarithms differ in the last bit agree.
        shape = np.abs(np.log(ratios[..., 0] / ratios[..., 1])).round(9)
        area = np.abs(np.log(ratios[..., 0] * ratios[..., 1])).round(9)
        return np.where(np.isnan(images[:, 0]), _UNKNOWN, np.lexsort((area, shape))[:, 0])


def check_sizes(fields: Mapping[str, BaseField], batch_sampler: object) -> None:
    """Raise unless the fields' lists of sizes match the loader's `AspectBuckets`.

    A list of sizes needs `AspectBuckets` to choose from it, and `AspectBuckets` needs a list.
    """
    lists = {name: sizes for name, field in fields.items() if (sizes := _sizes_of(field))}
    if not isinstance(batch_sampler, AspectBuckets):
        for name in lists:
            raise ValueError(
                f"The field {name!r} has a list of sizes, and nothing chooses among them. Pass "
                f"batch_sampler=mmload.AspectBuckets({name!r}, batch_size=...), or one size."
            )
        return
    if (name := batch_sampler._field) not in lists:
        problem = f"is not one of the fields ({listed(fields)})"
        if name in fields:
            problem = f"is {fields[name]!r}, which has no list of sizes"
        remedy = f"Name {next(iter(lists))!r}" if lists else "Name a field that lists its sizes"
        raise ValueError(
            f"AspectBuckets names {name!r}, and that {problem}. {remedy}, as "
            "Image(size=[(512, 512), (448, 576)]) does."
        )
    for other, sizes in lists.items():
        if set(sizes) != set(lists[name]):
            raise ValueError(
                f"The field {other!r} lists other sizes than {name!r}, which decides each batch's. "
                f"Give it the same list, one size, or follow={name!r}."
            )


def _sizes_of(field: BaseField) -> list[Size]:
    return [*field._sizes] if isinstance(field, Image) and field._sizes else []
