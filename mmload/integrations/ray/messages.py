"""What a loader and its Ray workers send each other."""

import io
from typing import Any, NamedTuple

import numpy as np

import mmload
from mmload import native
from mmload.batch.job import Result
from mmload.device.buffers import Buffers
from mmload.executors.reports import Report
from mmload.processes.shared_memory import Array, ArrayPickler, ArrayUnpickler
from mmload.storage.location import Location


class UnknownLoopError(Exception):
    """A worker was asked about a loop or job that it does not have, since it was restarted."""


class HeldBytes(NamedTuple):
    """To a worker: some of a job's remote bytes, which the worker `holder` has fetched."""

    holder: Any
    locations: list[Location]


class JobRequest(NamedTuple):
    """To a worker: a pickled job, and where other workers hold bytes for it."""

    number: int
    job: bytes
    held: list[HeldBytes]


class LacksFiles(NamedTuple):
    """To the loader: the question which of these paths exist on its machine."""

    paths: list[str]


class Finished(NamedTuple):
    """To the loader: a group of jobs is done. Their results are a Ray object of their own."""

    report: Report


class PackedResult(NamedTuple):
    """A result whose large arrays are kept out of the pickle, so that Ray moves them as they are.

    Attributes:
        arrays: Each in the order of its memory, with the permutation that restores its axes.
    """

    pickled: bytes
    arrays: list[tuple[Array, Array]]

    @classmethod
    def of(cls, result: Result) -> "PackedResult":
        pickler = ArrayPickler(file := io.BytesIO())
        pickler.dump(result)
        arrays = []
        for array in pickler.arrays:
            axes = np.argsort(np.negative(np.abs(array.strides)), kind="stable")
            arrays.append((np.ascontiguousarray(array.transpose(axes)), np.argsort(axes)))
        return cls(file.getvalue(), arrays)

    @property
    def nbytes(self) -> int:
        return len(self.pickled) + sum([array.nbytes for array, _ in self.arrays])

    def opened(self, buffers: Buffers) -> Result:
        """Return the result in memory of its own, since Ray's is scarce and cannot be written."""

        def copy_of(number: int) -> Array:
            array, axes = self.arrays[number]
            copy = buffers.empty(array.shape, array.dtype)
            copy[...] = array
            return copy.transpose(axes)

        result: Result = ArrayUnpickler(self.pickled, copy_of).load()
        return result


def installation() -> str:
    """Describe this process's mmload, in all that decides the bits of a batch."""
    return f"mmload {mmload.__version__}{' without its native core' if native.absence else ''}"
