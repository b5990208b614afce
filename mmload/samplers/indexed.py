"""The sampler for a `Dataset`, whose samples can be read in any order."""

import contextlib
import itertools
import logging
from collections import abc
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from mmload.batch.spec import BatchSpec
from mmload.dataset.dataset import Dataset
from mmload.dataset.digests import digest
from mmload.dataset.stored_runs import layout_of
from mmload.dataset.table import Record
from mmload.errors import StateError
from mmload.order.batchers import Batcher, BySampler, BySize
from mmload.order.global_batchers import GlobalByLength, GlobalBySize
from mmload.order.global_plan import GlobalPlan
from mmload.order.layout import ByLength
from mmload.order.partition import Phase
from mmload.order.plan import Place, Plan, Step, stand_ins
from mmload.order.sequence import FirstLap, Mixture, Sequence
from mmload.pipeline.groups import in_groups
from mmload.samplers.aspect_buckets import AspectBuckets, BoundAspectBuckets
from mmload.samplers.base import Sampler, SamplerOptions
from mmload.samplers.batch_samplers import CheckedSampler, SampledLaps, warn_of_unseen_samples
from mmload.samplers.buckets import Buckets, WholeLapBuckets
from mmload.samplers.packs import Packs
from mmload.samplers.sample_lengths import SampleLengths, is_list
from mmload.storage.storage import Storage

_log = logging.getLogger("mmload")

# Counts are capped too, since each sample in a window has a few Python objects.
_LONGEST_RUN = 512
_LARGEST_WINDOW = 65_536
_SAMPLES_TOGETHER = 512


class _Order(NamedTuple):
    """The settings of the order that a loaded state may override.

    Attributes:
        layout: A digest of the stored orders that the shuffle follows.
        has_bucket_windows: Whether `Buckets` sorts each shuffle window, instead of the whole lap.
    """

    sequence: Sequence
    window: int
    batcher: Batcher
    layout: str
    has_bucket_windows: bool


class IndexedSampler(Sampler):
    """The sampler for a `Dataset`. It chooses a `Batcher`, and takes its steps from a `Plan`."""

    def __init__(
        self, dataset: Dataset, spec: BatchSpec, options: SamplerOptions, storage: Storage
    ) -> None:
        self._table = table = dataset._table
        self._options = options
        self._shuffle_seed = seed = options.seed if options.shuffle else None
        self._fingerprint = ""
        self._sampled: SampledLaps | None = None
        self._aspects: BoundAspectBuckets | None = None
        self._lengths: SampleLengths | None = None
        sequence = table.sequence(lambda size: _fit(options.run_size, size, _LONGEST_RUN))
        sampler, stall_warning = options.batch_sampler, options.stall_warning
        if isinstance(sampler, AspectBuckets):
            self._aspects = BoundAspectBuckets(sampler, table, spec.fields, storage, seed)
            self._sampled = SampledLaps(self._aspects, stall_warning)
        elif isinstance(sampler, Buckets | Packs):
            name = type(sampler).__name__
            self._lengths = SampleLengths(
                sampler._length, name, sampler._checked, dataset, spec, storage, options
            )
            if is_list(sampler._length):
                remedy = "Give it a column or fn(sample) as its length"
                warn_of_unseen_samples(sequence, f"{name} with a list of lengths", remedy)
            if isinstance(sampler, Buckets):
                laps = WholeLapBuckets(sampler, self._lengths, table.sequence(lambda size: 1), seed)
                self._sampled = SampledLaps(laps, stall_warning)
        elif sampler is not None:
            remedy = "Use batch_size, or Buckets or Packs with a column or fn(sample) as the length"
            warn_of_unseen_samples(sequence, "Your batch_sampler", remedy)
            checked = CheckedSampler(sampler, sequence, options.seed)
            self._sampled = SampledLaps(checked, stall_warning)
        window = _fit(options.window_size, table.remote_sample_size, _LARGEST_WINDOW)
        self._order = self._order_of(sequence, window, may_use_windows=True)
        if options.global_batch and table.remote_sample_size:
            # A gap that could hold a sample belongs to another rank, or to another window.
            self.widest_gap = min(self.widest_gap, int(table.remote_sample_size))

    @property
    def has_windows(self) -> bool:  # type: ignore[override]
        return self._order.batcher.has_windows

    def steps_in(self, epoch: int) -> int:
        return self._plan().steps_in(epoch)

    def start_of(self, epoch: int) -> Place:
        return self._plan().start_of(epoch)

    def windows(self, place: Place) -> Iterator[list[Step]]:
        return self._plan().windows(place)

    def records(self, step: Step) -> abc.Sequence[Record]:
        return self._table.take(step.samples)

    def prepare(self, window: list[Step], storage: Storage) -> None:
        self._table.prepare(np.concatenate([step.samples for step in window]), storage)

    def stand_ins(self, step: Step, row: int) -> Iterator[Step]:
        if self._aspects:
            yield from self._aspects.stand_ins(step, row)
        if self._lengths and isinstance(self._options.batch_sampler, Buckets):
            yield from self._lengths.stand_ins(step, row)
        else:
            yield from stand_ins(step, row, self._order.sequence.samples)

    def image_size(self, step: Step) -> tuple[int, int] | None:
        return self._aspects.size_of(step) if self._aspects else None

    def dropped_at(self, place: Place) -> int:
        return self._plan().dropped_at(place)

    def windows_ahead(
        self, place: Place, start: Callable[[list[Step]], None]
    ) -> Iterator[list[Step]]:
        windows = self.windows(place)
        has_sampler = self._options.batch_sampler is not None
        if not (self.has_windows or has_sampler or self._table.is_slow_to_look_up):
            # Such steps are located in less time than it takes to wake a thread for them.
            steps = (step for window in windows for step in window)
            windows = in_groups(steps, _SAMPLES_TOGETHER // self._options.batch_size)
        for window in windows:
            yield window
            place = window[-1].after
        with contextlib.suppress(Exception):  # If it matters, it happens again in its own epoch.
            first = next(self.windows(place), []) if self.has_windows else []
            # If the epoch is never run, its bytes were fetched in vain. So they must be few.
            if 0 < 16 * len(first) <= self.steps_in(place.epoch):
                start(first)

    def fingerprint(self) -> str:
        self._fingerprint = self._fingerprint or f"{len(self._table)}-{self._table.fingerprint()}"
        return self._fingerprint

    def order_settings(self) -> dict[str, Any]:
        order = self._order
        rare = {"layout": order.layout, "bucket_windows": order.has_bucket_windows}
        settings = {"runs": order.sequence.run_lengths(), "window": order.window}
        return settings | {key: value for key, value in rare.items() if value}

    def sampled_at(self, place: Place, settings: Mapping[str, Any]) -> str | None:
        if not place.phases:
            return None
        sampler, batcher = self._options.batch_sampler, self._saved_order(settings).batcher
        # A release without global batches finds a digest that it cannot match, and so refuses.
        marks = ["global_batch_size"] if self._options.global_batch else []
        if isinstance(batcher, ByLength):
            assert self._lengths
            assert isinstance(sampler, Buckets | Packs)
            return digest(self._lengths.digest, *sampler._options(), *marks)
        if self._sampled:
            return self._sampled.digest_of(place.lap)
        return digest(*marks) if marks else None

    def resume(self, place: Place, settings: Mapping[str, Any]) -> None:
        order = self._saved_order(settings)
        if order.layout != settings.get("layout", ""):
            raise StateError(
                "The state's shuffle follows the order in which a zip stores its files, and this "
                "data is stored in another. Resume on a copy of the same source, or call "
                f"set_epoch({place.epoch}) in place of load_state_dict."
            )
        if self.has_windows and not order.batcher.has_windows:
            _log.warning(
                "The state comes from %s, so its order reads these remote shards sample by "
                "sample. To read them in runs, start an epoch with set_epoch() and no state.",
                "local data" if max(settings["runs"]) == 1 else "a run without bucket windows",
            )
        self._order = order

    def _saved_order(self, settings: Mapping[str, Any]) -> _Order:
        if settings == self.order_settings():
            return self._order
        sequence = self._order.sequence.with_run_lengths(iter(settings["runs"]))
        may_use_windows = "bucket_windows" in settings
        # The order of global batches does not depend on the window, so this loader's own holds.
        window = self._order.window if self._options.global_batch else settings["window"]
        return self._order_of(sequence, window, may_use_windows=may_use_windows)

    def _order_of(self, sequence: Sequence, window: int, *, may_use_windows: bool) -> _Order:
        """Choose the batcher. `may_use_windows` is false for a state whose buckets used none."""
        options, seed = self._options, self._shuffle_seed
        sampler, has_bucket_windows = options.batch_sampler, False
        batcher: Batcher
        if isinstance(sampler, Buckets) and may_use_windows and seed is not None:
            has_bucket_windows = max(sequence.run_lengths()) > 1
        followed = sequence
        if isinstance(sampler, Packs) or (
            isinstance(sampler, Buckets) and (has_bucket_windows or sampler._rule.match_ranks)
        ):
            followed = _followed_by(sampler, sequence, has_bucket_windows)
            batcher = self._by_length(sampler, followed, window)
        elif self._sampled:
            full_size = self._aspects.batch_size if self._aspects else 0
            batcher = BySampler(self._sampled.batches_of, full_size)
        elif batch := options.global_batch:
            batcher = GlobalBySize(sequence, seed, window, batch.accumulate, options.pad_last)
        else:
            batcher = BySize(sequence, seed, window)
        follows_runs = seed is not None and not isinstance(batcher, BySampler)
        layout = layout_of(followed) if follows_runs else ""
        return _Order(sequence, window, batcher, layout, has_bucket_windows)

    def _by_length(self, sampler: Buckets | Packs, sequence: Sequence, window: int) -> ByLength:
        assert self._lengths
        common = self._lengths, sequence, self._shuffle_seed, window
        if isinstance(sampler, Packs) and (batch := self._options.global_batch):
            return GlobalByLength(sampler._rule, *common, batch.accumulate)
        return ByLength(sampler._rule, *common)

    def _plan(self) -> Plan | GlobalPlan:
        options, global_batch = self._options, self._options.global_batch
        rank, world_size = options.ranks.now()
        batch_size = options.batch_size if global_batch or options.batch_sampler is None else 0
        accumulate = global_batch.accumulate if global_batch else 1
        plan = Plan(
            batcher=self._order.batcher,
            samples=self._order.sequence.samples,
            seed=options.seed,
            rank=rank,
            phase=Phase(world_size, batch_size, options.drop_last, steps=0),
            pad_last=options.pad_last,
            steps_per_epoch=options.steps_per_epoch and options.steps_per_epoch * accumulate,
        )
        return GlobalPlan(plan, accumulate) if global_batch else plan


def _followed_by(
    sampler: Buckets | Packs, sequence: Sequence, has_bucket_windows: bool
) -> Sequence:
    """Return the sequence whose samples a batch sampler groups by length."""
    if isinstance(sampler, Buckets) and not has_bucket_windows:
        sequence = sequence.with_run_lengths(itertools.repeat(1))
    if is_list(sampler._length) and isinstance(sequence, Mixture):
        # A list has lengths only for `dataset[i]`, which is the first lap of a mix.
        runs = sequence.run_lengths()
        return FirstLap(sequence.count, sum(runs) if max(runs) > 1 else 1, mixture=sequence)
    return sequence


def _fit(size: int, sample_size: float, most: int) -> int:
    """Return how many remote samples fit in `size` bytes. For local data, return 1.

    Local data has a `sample_size` of 0.
    """
    return max(1, min(most, int(size / sample_size))) if sample_size else 1
