"""One loader's hits and misses."""

import threading


class Counts:
    """Those of one cache, in parts. Any thread may add to them."""

    def __init__(self) -> None:
        self.hits = 0
        self.misses = 0
        self._lock = threading.Lock()

    def add(self, hits: int, misses: int) -> None:
        with self._lock:
            self.hits += hits
            self.misses += misses
