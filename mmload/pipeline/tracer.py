"""A record of when each stage worked, in the trace format that Perfetto opens."""

import collections
import contextlib
import json
import os
from collections.abc import Iterable, Iterator
from typing import Any

_MOST_SPANS = 500_000  # About 70 MB in memory. Past it, the oldest are dropped.

Span = tuple[str, float, float]  # A name, and two readings of `perf_counter`.


class Tracer:
    """A recorder of timed calls, which is on while `spans` is not `None`. Any thread may record."""

    def __init__(self) -> None:
        self.spans: collections.deque[Span] | None = None

    def record(self, name: str, start: float, end: float) -> None:
        if (spans := self.spans) is not None:
            spans.append((name, start, end))

    def start(self) -> collections.deque[Span]:
        self.spans = collections.deque(maxlen=_MOST_SPANS)
        return self.spans

    @contextlib.contextmanager
    def saving(self, path: str | os.PathLike[str]) -> Iterator[None]:
        """Record inside the block, and write the file however it ends."""
        if self.spans is not None:
            raise ValueError("A trace is being recorded already.")
        with open(path, "w", encoding="utf-8") as file:  # A bad path fails before the work.
            spans = self.start()
            try:
                yield
            finally:
                self.spans = None
                json.dump({"traceEvents": list(_events(spans.copy()))}, file)


def _events(spans: Iterable[Span]) -> Iterator[dict[str, Any]]:
    """Give each stage as many tracks as it had calls at once. A track's spans may not overlap."""
    tracks: dict[str, list[int]] = collections.defaultdict(list)
    ends: list[float] = []
    process = {"pid": os.getpid()}
    for name, start, end in sorted(spans, key=lambda span: span[1]):
        track = next((track for track in tracks[name] if ends[track] <= start), len(ends))
        where = process | {"tid": track + 1}
        if track == len(ends):
            ends.append(end)
            tracks[name].append(track)
            yield where | {"ph": "M", "name": "thread_name", "args": {"name": name}}
        ends[track] = end
        yield where | {"ph": "X", "name": name, "ts": start * 1e6, "dur": (end - start) * 1e6}
