"""`check_resume`: a test that a loader's checkpoints are exact."""

import contextlib
import dataclasses
import itertools
import json
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from mmload import options

if TYPE_CHECKING:
    from mmload.loader.loader import Loader


_BY_IDENTITY: Any = object.__eq__


def check_resume(
    make_loader: Callable[[], "Loader"], *, epochs: int = 2, steps: Iterable[int] | None = None
) -> None:
    """Resume from every step of an epoch, and compare the batches with an uninterrupted run's.

    Each state goes through JSON into a new loader. The work grows with the square of the steps,
    and all batches are held in memory, so use little data.

    Args:
        make_loader: Returns a new loader, the same each time. It is closed afterwards.
        epochs: How many to run. The default also compares the epoch after the resumed one.
        steps: Resume only after these numbers of batches.

    Raises:
        AssertionError: A batch differs, or is missing, or is one too many. It says which.
    """
    epochs = options.integer("epochs", epochs)
    with contextlib.closing(make_loader()) as loader:
        states, first = [json.dumps(loader.state_dict())], []
        for batch in loader:
            first.append(batch)
            states.append(json.dumps(loader.state_dict()))
        later = [list(loader) for _ in range(epochs - 1)]
    if not first:
        raise AssertionError("The loader gave no batch, so there is nothing to resume.")

    for step in range(len(states)) if steps is None else steps:
        if not 0 <= step <= len(first):
            raise ValueError(f"steps= holds {step}, and the epoch has {len(first)} batches.")
        with contextlib.closing(make_loader()) as loader:
            loader.load_state_dict(json.loads(states[step]))
            for wanted in [first[step:], *later] if step < len(first) else later:
                epoch, got = loader.epoch, list(itertools.islice(loader, len(wanted) + 1))
                if difference := _difference(got, wanted):
                    raise AssertionError(
                        f"Resumed after {step} of {len(first)} batches, epoch {epoch} differs from "
                        f"the uninterrupted run: {difference}. Check that make_loader builds the "
                        "same loader each time, and that your functions keep no state and draw "
                        "only from rng or torch."
                    )


def _difference(got: Any, wanted: Any, where: str = "batches") -> str | None:
    """Describe the first place at which two values differ."""
    if got is wanted:
        return None
    if type(got) is not type(wanted):
        return f"{where} is a {type(got).__name__}, not a {type(wanted).__name__}"
    if isinstance(wanted, Mapping):
        if got.keys() != wanted.keys():
            return f"{where} has the keys {list(got)}, not {list(wanted)}"
        inner = (_difference(got[key], wanted[key], f"{where}[{key!r}]") for key in wanted)
    elif isinstance(wanted, list | tuple):
        if len(got) != len(wanted):
            return f"{where} has length {len(got)}, not {len(wanted)}"
        inner = (_difference(got[n], each, f"{where}[{n}]") for n, each in enumerate(wanted))
    elif dataclasses.is_dataclass(wanted) or type(wanted).__eq__ is _BY_IDENTITY:
        return _difference(got.__getstate__(), wanted.__getstate__(), where)
    elif _is_same(got, wanted):
        return None
    else:
        return f"{where} is {got!r:.200}, not {wanted!r:.200}"
    return next(filter(None, inner), None)


def _is_same(got: Any, wanted: Any) -> bool:
    """Compare as `==` does, but whole arrays at once, and with NaN equal to itself."""
    if hasattr(wanted, "shape") and (got.shape, got.dtype) != (wanted.shape, wanted.dtype):
        return False
    same = (got == wanted) | ((got != got) & (wanted != wanted))
    return bool(same.all() if hasattr(same, "all") else same)
