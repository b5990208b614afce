"""A gzip reader that holds little of a file that turns out to be over a limit."""

import functools
import gzip
from collections.abc import Callable, Iterator
from typing import BinaryIO

_PIECE = 2**22
_UNMEASURED, _USUAL_RATIO = 2**24, 20


def unzipped(open_packed: Callable[[], BinaryIO], check: Callable[[int], None]) -> Iterator[bytes]:
    """Yield a file's content, having given `check` the size so far.

    gzip does not state its size reliably. So a file that swells more than text does is measured to
    its end, by a pass that keeps nothing, before more of it is handed on.
    """
    size, is_measured, packed = 0, False, open_packed()
    for piece in _pieces(packed):
        check(size := size + len(piece))
        if not is_measured and size > max(_UNMEASURED, _USUAL_RATIO * packed.tell()):
            whole, is_measured = 0, True
            for measured in _pieces(open_packed()):
                check(whole := whole + len(measured))
        yield piece


def _pieces(packed: BinaryIO) -> Iterator[bytes]:
    with gzip.GzipFile(fileobj=packed) as file:
        yield from iter(functools.partial(file.read, _PIECE), b"")
