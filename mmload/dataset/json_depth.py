"""A check of how deeply JSON is nested. Parsing, copying and pickling it all recurse that far."""

import numpy as np

from mmload.plugin.limits import Limits

_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")  # As signed bytes.
_NO_STRUCTURE = bytes(set(range(256)) - set(b'[{]}"'))
_PIECE = 2**20


def check_nesting(text: bytes, limits: Limits, subject: str) -> None:
    """Raise `SampleError` if the text goes deeper than `json_depth`. It need not be valid."""
    if text.count(b"[") + text.count(b"{") <= limits.json_depth:
        return
    marks = text.replace(b"\\\\", b"").replace(b'\\"', b"").translate(_STEPS, _NO_STRUCTURE)
    depth, is_quoted = 0, False
    for start in range(0, len(marks), _PIECE):
        pieces = marks[start : start + _PIECE].replace(b'""', b"").split(b'"')
        steps = np.frombuffer(b"".join(pieces[is_quoted::2]), np.int8)
        limits.check("json_depth", depth + int(steps.cumsum().max(initial=0)), subject)
        depth += int(steps.sum())
        is_quoted ^= len(pieces) % 2 == 0
