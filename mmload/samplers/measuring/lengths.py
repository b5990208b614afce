"""Finds the length of every sample, for `Buckets` and `Packs`.

Each length comes from the cheapest place that has it: a column, the shareable index, the cache
folder, or else the sample itself.
"""

import contextlib
import dataclasses
import functools
import logging
import math
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from mmload.batch.spec import BatchSpec
from mmload.dataset.origins import Origin, origins
from mmload.dataset.sample import Sample
from mmload.dataset.scan_progress import scan_progress
from mmload.dataset.shards import ShardTable
from mmload.dataset.shared_index.lengths import Lengths
from mmload.dataset.table import Record, Table
from mmload.errors import DatasetError, Error, SampleError
from mmload.fields.base import BaseField
from mmload.fields.plain import Array, Value
from mmload.pipeline.machine import usable_cores
from mmload.pipeline.meters import set_current_keys
from mmload.pipeline.pipeline import Pipeline
from mmload.samplers.base import SamplerOptions
from mmload.samplers.measuring.kept_numbers import BLOCK, kept_numbers
from mmload.samplers.measuring.known_lengths import lengths_in_column, stored_lengths
from mmload.samplers.measuring.measurers import FieldMeasurer, Measured, call_on_each
from mmload.samplers.measuring.methods import method_of, part_names
from mmload.storage.storage import Storage

#: A column or a path into JSON, `fn(sample)`, or `None` for the tokens of the packed fields.
Length = str | Callable[[Sample], float] | None

_log = logging.getLogger("mmload")
_WHOLE_SAMPLES = 64  # How many are loaded at once for a transform.
_BYTES_AT_ONCE = 2**25  # Of remote shards, for each thread.
_NO_NUMBER = -1.0  # The length of a sample that loads and states none. NaN is one that failed.
_UNMEASURED = (
    "%d of %d samples could not be measured, such as: %s\nOn several ranks, the same samples must "
    "fail on each, or the ranks plan different epochs. Mend them, or leave them out with "
    "dataset.filter."
)


def lengths_of(
    table: Table,
    length: Length,
    spec: BatchSpec,
    storage: Storage,
    user: str,
    options: SamplerOptions,
) -> Lengths:
    """Return the length of each sample, numbered as for `Table.sample`.

    Each length is a finite number from 0 up. A sample that cannot be measured raises, if
    `spec.on_error` is `"raise"`. Otherwise it counts as 0 if its packed fields failed to load. If
    only its `length` failed, it counts as the longest, because the sample itself may still load.
    """
    specs = [spec]
    if length is None and not spec.transform:  # Each field's lengths are kept on their own.
        specs = [dataclasses.replace(spec, fields=dict([each])) for each in spec.packed.items()]
    _, world_size = options.ranks.now()
    finders = (
        LengthFinder(length, each, storage, user, options.threads, options.helpers, world_size)
        for each in specs
    )
    lengths: Lengths = functools.reduce(np.maximum, (each.find(table) for each in finders))
    if (failed := np.isnan(lengths)).any():
        lengths[failed] = 0 if length is None else lengths[~failed].max()
    return lengths


class LengthFinder:
    """One search for the lengths of a table's samples.

    Args:
        user: The batch sampler's name, for error messages.
        threads, helpers: The most threads and worker processes to measure with. The default is one
            for each core.
        world_size: The number of ranks that must find the same lengths.
    """

    def __init__(
        self,
        length: Length,
        spec: BatchSpec,
        storage: Storage,
        user: str,
        threads: int | None = None,
        helpers: int | None = None,
        world_size: int = 1,
    ) -> None:
        self._length, self._storage, self._user = length, storage, user
        self._forgives, self._world_size = spec.on_error != "raise", world_size
        self._threads = usable_cores() if threads is None else threads
        self._helpers = self._threads if helpers is None else min(helpers, self._threads)
        self._name, self._field = _field_for(length, spec)
        if length is None and spec.transform:
            self._spec = dataclasses.replace(spec, collate=None, on_error="skip")
        else:
            fields = {self._name: self._field}
            self._spec = BatchSpec(fields=fields, registry=spec.registry, on_error="skip")
        self._reads_one_part = not (callable(length) or self._spec.transform)
        self.method = method_of(self._field, spec.registry) if self._reads_one_part else None
        self._failure: SampleError | None = None
        self._looking_up = threading.Lock()  # The user's `map` need not be safe on threads.

    def find(self, table: Table) -> Lengths:
        """Return each sample's length, with NaN for those that failed."""
        numbers = np.arange(table.sequence(lambda size: 1).samples)
        lengths, blocks = np.full(len(numbers), math.nan), list[Origin]()
        for origin in origins(table, numbers):
            lengths[origin.places] = known = self._known(origin)
            if not self._reads_one_part:  # The user's code sees a sample as the dataset gives it.
                origin = Origin(table, origin.places, origin.places, None)
            blocks += _in_blocks(origin, np.isnan(known))
        for block, measured in self._measured(blocks):
            lengths[block.places] = measured
        if (bad := np.flatnonzero((lengths < 0) | np.isinf(lengths))).size:
            raise DatasetError(
                f"Sample {table.sample(bad.item(0)).key!r} has no length for {self._user} that is "
                "a number from 0 up. Mend it, or leave it out with dataset.filter."
            )
        if self._failure and (failed := np.isnan(lengths).sum()):
            if failed == len(lengths):
                raise self._refusal(self._failure) from self._failure
            _log.warning(_UNMEASURED, failed, len(lengths), self._failure)
        return lengths

    def _known(self, origin: Origin) -> Lengths:
        """Return the lengths that a column or `mmload index` gives, and NaN for the others."""
        field, table = self._field, origin.table
        is_column = self._reads_one_part and field._is_plain and type(field) in (Value, Array)
        assert field._selector
        if is_column and not isinstance(table, ShardTable):
            source = field._selector.source or self._name
            return lengths_in_column(table, origin.numbers, source, self._length is None)
        if self.method:
            storage = self._storage_of(origin)
            return stored_lengths(origin, self._name, field._selector, self.method, storage)
        return np.full(len(origin.numbers), math.nan)

    def _measured(self, blocks: list[Origin]) -> Iterator[tuple[Origin, Lengths]]:
        if not blocks:
            return
        if self.method:  # Ranks start at different blocks, and so share the work.
            first = os.getpid() * 7919 % len(blocks)
            blocks = blocks[first:] + blocks[:first]
        total = sum(len(block.numbers) for block in blocks)
        with contextlib.ExitStack() as stack:
            advance = stack.enter_context(scan_progress(total, "Measuring lengths", in_bytes=False))
            if callable(self._length):
                measure: Any = functools.partial(call_on_each, self._length)
            else:
                measure = FieldMeasurer(self._spec, self._helpers)
                stack.callback(measure.close)
            work = functools.partial(self._block, measure)
            results: Any = map(work, blocks)
            if self._threads and len(blocks) > 1 and not callable(self._length):
                pipeline = Pipeline(blocks, stall_warning=None).map(work, concurrency=self._threads)
                results = stack.enter_context(contextlib.closing(iter(pipeline)))
            for block, lengths in zip(blocks, results, strict=True):
                set_current_keys(f"#{block.places[-1]}")  # So that progress is not seen as a stall.
                if advance:
                    advance(len(lengths))
                yield block, lengths

    def _block(
        self, measure: Callable[[Sequence[Record], Storage], Measured], block: Origin
    ) -> Lengths:
        if self._storage.scheduler.closed:
            raise Error("The loader is closed.")
        storage = self._storage_of(block)
        block.table.prepare(block.numbers, storage)
        at_once = _WHOLE_SAMPLES if self._spec.transform else BLOCK
        at_once = max(1, min(at_once, int(_BYTES_AT_ONCE / (block.table.remote_sample_size or 1))))

        def take(rows: Sequence[int]) -> list[Record]:
            with self._looking_up:
                return [*block.table.take(block.numbers[rows])]

        def lengths_at(rows: list[int]) -> Lengths:
            lengths = []
            for group in (rows[at : at + at_once] for at in range(0, len(rows), at_once)):
                for row, result in zip(group, measure(take(group), storage), strict=True):
                    if isinstance(result, SampleError):
                        (result,) = measure(take([row]), storage)  # The fault may have passed.
                    lengths.append(self._judged(result))
            return np.array(lengths, np.float64)

        lengths, rows = np.empty(len(block.numbers)), [*range(len(block.numbers))]
        names = part_names(take(rows), self._name, self._field, storage) if self.method else {}
        if named := [*names]:
            lengths[named] = kept_numbers(
                f"lengths, {tuple(self.method or ())}, optional={self._field._optional}",
                [*names.values()],
                lambda places: lengths_at([named[place] for place in places])[:, None],
            ).ravel()
        others = [row for row in rows if row not in names]
        lengths[others] = lengths_at(others)
        return lengths

    def _judged(self, result: float | SampleError) -> float:
        if not isinstance(result, SampleError):
            return _NO_NUMBER if math.isnan(result) else result
        if not self._forgives:
            raise self._refusal(result) from result
        if self._world_size > 1 and _may_load_elsewhere(result):
            raise DatasetError(
                f"{self._user} needs a length for sample {result.key!r}: {result} Another rank may "
                "get an answer, and would then plan another epoch. Store the lengths in a column "
                "and name it as the length, or leave the sample out with dataset.filter."
            ) from result
        self._failure = self._failure or result
        return math.nan

    def _refusal(self, error: SampleError) -> DatasetError:
        reason = str(error)
        if isinstance(self._length, str):  # The error's own advice is for a field.
            problem = SampleError(error.args[0].partition(". ")[0].rstrip("."), url=error.url)
            reason = (
                f"{problem}. Give a length that every sample has in place of {self._length!r}, or "
                "leave such samples out with dataset.filter."
            )
        return DatasetError(f"{self._user} needs a length for sample {error.key!r}: {reason}")

    def _storage_of(self, origin: Origin) -> Storage:
        access = origin.access or self._storage.access
        return Storage(self._spec.registry, access, self._storage.scheduler)


def _may_load_elsewhere(error: SampleError) -> bool:
    """Tell whether a server failed to send a file, without saying that there is none."""
    cause, is_remote = error.__cause__, "://" in (error.url or "")
    return is_remote and isinstance(cause, OSError) and not isinstance(cause, FileNotFoundError)


def _field_for(length: Length, spec: BatchSpec) -> tuple[str, BaseField]:
    if length is None:
        return next(iter(spec.packed.items()))
    return "length", Value(length if isinstance(length, str) else None)


def _in_blocks(origin: Origin, is_wanted: np.ndarray[Any, Any]) -> Iterator[Origin]:
    """Yield the wanted samples a block at a time, in the order in which they are stored."""
    rows = np.flatnonzero(is_wanted)
    if origin.table.zip_positions is not None:
        rows = rows[np.argsort(origin.table.zip_positions[origin.numbers[rows]], kind="stable")]
    for own in (rows[at : at + BLOCK] for at in range(0, len(rows), BLOCK)):
        yield origin._replace(numbers=origin.numbers[own], places=origin.places[own])
