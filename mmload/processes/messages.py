"""What a parent and its helper say to each other."""

import io
import itertools
import math
import pickle
import traceback
from typing import Any, NamedTuple

from mmload.errors import Error
from mmload.processes.classes import ToHelper, ToParent
from mmload.processes.settings import Settings


class Begin(NamedTuple):
    """Starts a loop. `work` is a pickled `fn(jobs, parent)`, which yields a result for each job."""

    loop: int
    work: bytes
    settings: Settings


class Job(NamedTuple):
    """`returned` lists the loans of shared memory that the parent has let go of."""

    loop: int
    pickled: bytes
    returned: list[tuple[int, int]]


class End(NamedTuple):
    loop: int


class Answer(NamedTuple):
    question: int
    value: Any


class Ready(NamedTuple):
    pid: int


class Result(NamedTuple):
    loop: int
    value: Any


class Question(NamedTuple):
    loop: int
    number: int
    value: Any


class Logged(NamedTuple):
    level: int
    message: str


class PickledError(NamedTuple):
    """An exception on its way across. Pickling alone would lose its cause and its stack."""

    chain: list[bytes]
    stack: str

    @classmethod
    def of(cls, error: BaseException) -> "PickledError":
        chain: list[bytes] = []
        link: BaseException | None = error
        while link is not None and len(chain) < 8:
            chain.append(_pickled(link))
            link = link.__cause__
        return cls(chain, "".join(traceback.format_tb(error.__traceback__)))

    def opened(self) -> BaseException:
        chain: list[BaseException] = [pickle.loads(link) for link in self.chain]
        for error, cause in itertools.pairwise(chain):
            error.__cause__ = cause
        if self.stack:
            chain[0].add_note(f"It was raised in another process, at:\n{self.stack.rstrip()}")
        return chain[0]


def _pickled(error: BaseException) -> bytes:
    for candidate in (error, _Rebuilt(error)):
        try:
            pickled = returnable(candidate)
            if pickle.loads(pickled).args == error.args or candidate is not error:
                return pickled
        except Exception:  # Its class has a constructor of its own, or it holds a lock, say.
            continue
    return pickle.dumps(Error("".join(traceback.format_exception_only(error)).rstrip()))


class _Rebuilt:
    """Unpickles as an exception of the same class, made without its constructor."""

    def __init__(self, error: BaseException) -> None:
        self._error = error

    def __reduce__(self) -> tuple[Any, ...]:
        kind = type(self._error)
        return _new, (kind, self._error.args), vars(self._error)


def _new(kind: type[BaseException], args: tuple[Any, ...]) -> BaseException:
    error = kind.__new__(kind)
    error.args = args
    return error


class _Bounded(io.BytesIO):
    def __init__(self, most: float) -> None:
        self._most = most

    def write(self, data: Any) -> int:
        if self.tell() + memoryview(data).nbytes > self._most:
            raise ValueError(f"it has over {self._most:,} bytes")
        return super().write(data)


def returnable(value: Any) -> bytes:
    """Pickle a value for the parent."""
    ToParent(file := io.BytesIO()).dump(value)
    return file.getvalue()


def sendable(value: Any, *, most: float = math.inf, pickler: Any = ToHelper) -> bytes:
    """Pickle a value for the helpers, lambdas and the main script's classes included."""
    try:
        pickler(file := io.BytesIO() if most == math.inf else _Bounded(most)).dump(value)
        return file.getvalue()
    except Exception as error:
        raise Error(
            f"The work cannot be sent to helper processes ({error}). Keep locks and open files out "
            "of it, or pass processes=0."
        ) from error
