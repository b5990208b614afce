"""What `check_decoder` asks of every decoder. Each check gets the trials of all the samples."""

import concurrent.futures
import contextlib
import random
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from mmload.errors import listed
from mmload.testing.checks import media_rules
from mmload.testing.checks.comparison import difference
from mmload.testing.checks.rules import Rule, require
from mmload.testing.checks.trial import Refused, Trial

_THREADS, _ROUNDS = 4, 4
_NOISE = random.Random(0).randbytes(1009)  # A prime, so that no raw format has this size.


def _claims(trial: Trial) -> None:
    extensions, magic = trial.decoder.extensions, trial.decoder.magic
    require(extensions or magic, "it has neither extensions nor magic")
    for extension in extensions:
        require("." not in extension, f"no file has the extension {extension!r}")
    require(
        not extensions or trial.extension in (None, *extensions),
        f"{trial.name} has none of its extensions ({listed(extensions)})",
    )
    require(
        not magic or trial.data.startswith(magic),
        f"{trial.name} begins {trial.data[:16]!r}, and its magic is {magic!r}",
    )


def _output(trial: Trial) -> None:
    require(trial.whole is not None, f"it returned None for {trial.name}, which passes the file on")
    media_rules.check_output(trial, trial.whole)


def _fresh_output(trial: Trial) -> None:
    # A view of the input is fine, so this call gets an input of its own.
    again = trial.on(bytes(bytearray(trial.data)), "again").decode()
    for one, other in zip(_mutables(trial.whole), _mutables(again), strict=False):
        is_array = isinstance(one, np.ndarray) and isinstance(other, np.ndarray)
        require(
            not (np.may_share_memory(one, other) if is_array else one is other),
            f"two calls on {trial.name} gave the same {type(one).__name__} in memory",
        )


def _determinism(trials: Sequence[Trial]) -> None:
    infos = [trial.probe() for trial in trials]  # Fields probe many files before they decode one.
    for trial, info in zip(trials, infos, strict=True):
        _require_whole(trial, trial.decode(info), "on a later call")


def _bytes_like(trial: Trial) -> None:
    other = trial.on(bytearray(trial.data), "as a bytearray")
    _require_whole(trial, other.decode(), "as a bytearray")
    require(other.data == trial.data, f"it wrote into the bytes of {trial.name}")


def _threads(trials: Sequence[Trial]) -> None:
    together = threading.Barrier(_THREADS)
    outcomes = [concurrent.futures.Future[None]() for _ in range(_THREADS)]

    def work(number: int) -> None:
        together.wait()
        try:
            for turn in range(number, number + max(_ROUNDS, len(trials))):
                trial = trials[turn % len(trials)]
                _require_whole(trial, trial.decode(), "beside other threads")
            outcomes[number].set_result(None)
        except BaseException as error:
            outcomes[number].set_exception(error)

    with _switching_often():
        for number in range(_THREADS):  # Not a pool's: exit would wait for one that hangs.
            threading.Thread(target=work, args=(number,), daemon=True).start()
        concurrent.futures.wait(outcomes)
    for outcome in outcomes:
        outcome.result()


def _cut_files(trial: Trial) -> None:
    """A format with no declared length cannot notice a cut, so a shorter result is no fault."""
    size, magic = len(trial.data), trial.decoder.magic
    for length in sorted({0, 1, 8, size // 10, size // 2, size * 9 // 10}):
        cut = trial.on(trial.data[:length], f"cut to {length:,} bytes")
        if magic and not cut.data.startswith(magic):
            continue  # The decoder never gets such a file.
        if (value := _unless_refused(cut)) is not None and length:
            media_rules.check_output(cut, value)
            measures = media_rules.measures(cut, value)
            is_as_large = measures and measures == media_rules.measures(trial, trial.whole)
            require(
                not (is_as_large and difference(value, trial.whole, "")),
                f"{cut.name} gave a result of full size, so a part of it is made up",
            )
    _require_whole(trial, trial.decode(), "after a damaged file")


def _garbage(trials: Sequence[Trial]) -> None:
    """Only pictures must refuse it: any bytes are a text, or a sound without a header."""
    trial, decoder = trials[0], trials[0].decoder
    magic = next((each for each in decoder.magic if isinstance(each, bytes)), b"")
    value = _unless_refused(trial.on(magic + _NOISE, "replaced by noise"))
    require(
        value is None or decoder.modality not in ("image", "video"),
        f"it made {decoder.modality} pixels out of random bytes",
    )


def _unless_refused(trial: Trial) -> Any:
    with contextlib.suppress(Refused):
        return trial.decode()
    return None


def _require_whole(trial: Trial, value: Any, when: str) -> None:
    found = difference(value, trial.whole, "the result")
    require(not found, f"{trial.name} differs {when}: {found}")


def _mutables(value: Any) -> Iterator[Any]:
    """Yield the things in a value that a transform could change."""
    if isinstance(value, dict | list | bytearray) or hasattr(value, "shape"):
        yield from [] if np.isscalar(value) else [value]
    if isinstance(value, Mapping | list | tuple):
        for inner in value.values() if isinstance(value, Mapping) else value:
            yield from _mutables(inner)


@contextlib.contextmanager
def _switching_often() -> Iterator[None]:
    """Make Python code on threads interleave, which within 5 ms it otherwise would not."""
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        yield
    finally:
        sys.setswitchinterval(interval)


def _each(check: Callable[[Trial], object]) -> Callable[[Sequence[Trial]], object]:
    return lambda trials: [check(trial) for trial in trials]


RULES = (
    Rule(
        "claims",
        _each(_claims),
        "Make extensions= and magic= fit the files. An extension follows a name's last dot, "
        "after any .gz is unpacked.",
    ),
    Rule("output", _each(_output), "For a good file, return what the modality's field takes."),
    Rule("fresh output", _each(_fresh_output), "Return a new value from each call, or a copy."),
    Rule(
        "determinism",
        _determinism,
        "Depend on the arguments alone. Hand things from probe to decode in MediaInfo(state=), "
        "and leave randomness to a transform.",
    ),
    Rule("bytes-like", _each(_bytes_like), "Only read data. If it must be bytes, use bytes(data)."),
    Rule(
        "probe",
        _each(media_rules.check_probe),
        "Have probe describe what decode gives, and leave out what it cannot know.",
    ),
    Rule(
        "requests",
        _each(media_rules.check_requests),
        "Return just what the request asks for, or drop the request parameter and return it all.",
    ),
    Rule("threads", _threads, "Keep no state between calls, or guard it with a lock."),
    Rule("cut files", _each(_cut_files), "Raise when the data ends before its header says so."),
    Rule("garbage", _garbage, "Check the header against the data, and raise or return None."),
)
