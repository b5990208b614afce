"""`classes.json`: the list of class names beside packed shards. `cls` is an index into the list."""

import contextlib
import json
import warnings
from pathlib import Path

from mmload.errors import Error, listed

FILE_NAME = "classes.json"


def chosen(own: list[str], given: Path | None, out: Path) -> list[str]:
    """Return the class names in label order: those in the file `given`, or the source's own."""
    if given is None:
        _warn_of_other_numbers(own, out)
        return own
    names = _read(given)
    if not own:
        raise Error("The source has no class names to number by --classes. Leave the option out.")
    if unknown := sorted(set(own).difference(names)):
        raise Error(
            f"The source has classes that {given} lacks: {listed(unknown)}. Add them to the end "
            "of that list, or first pack the split that has every class."
        )
    return names


def encoded(names: list[str]) -> bytes:
    return json.dumps(names, indent=0).encode()


def _read(path: Path) -> list[str]:
    remedy = f"Name the {FILE_NAME} that pack wrote beside the training set's shards."
    try:
        names = json.loads(path.read_bytes())
    except OSError as error:
        raise Error(f"--classes {path} cannot be read: {error.strerror}. {remedy}") from error
    except ValueError:
        names = None
    is_names = isinstance(names, list) and all(isinstance(name, str) for name in names)
    if not is_names or len(set(names)) < len(names):
        raise Error(f"--classes {path} is not a JSON list of names that all differ. {remedy}")
    return list(names)


def _warn_of_other_numbers(own: list[str], out: Path) -> None:
    """Warn if a folder beside `out` numbers the classes otherwise: it may be another split."""
    numbers = {name: number for number, name in enumerate(own)}
    for path in sorted(out.parent.glob(f"*/{FILE_NAME}")):
        with contextlib.suppress(Error):  # The file is not one of ours.
            if moved := [name for n, name in enumerate(_read(path)) if numbers.get(name, n) != n]:
                warnings.warn(
                    f"These classes have other numbers in {path}: {listed(moved, 3)}. If both "
                    f"are splits of one dataset, pack again with --classes {path}.",
                    stacklevel=1,
                )
                return
