"""A file server that keeps failing, in a process of its own."""

import collections
import json
import random
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mmload.testing.faults import Fault
from mmload.testing.http import HttpServer
from mmload.testing.messages import Request

REPOSITORY = Path(__file__).parents[2]
LATENCY = 0.002
#: The share of the requests that each fault hits.
FAULTS: dict[Fault, float] = {
    500: 0.01,
    503: 0.01,
    429: 0.01,
    "drop": 0.01,
    "cut": 0.01,
    "stall": 0.001,
    "stall_body": 0.001,
}


class Served:
    """A running server, as its parent sees it."""

    def __init__(self, process: subprocess.Popen[str]) -> None:
        self._process = process
        self.pid = process.pid
        assert process.stdout
        self.url = process.stdout.readline().strip()
        if not self.url:
            raise SystemExit("The file server did not start: its error is above.")

    def stop(self) -> dict[str, int]:
        """Return how many requests met each fault, or `"none"`."""
        counts: dict[str, int] = json.loads(self._process.communicate()[0])
        return counts


@contextmanager
def serving(root: Path, seed: int) -> Iterator[Served]:
    command = [sys.executable, "-m", __name__, str(root), str(seed)]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, cwd=REPOSITORY, stdin=pipe, stdout=pipe, text=True) as process:
        try:
            yield Served(process)
        finally:
            process.kill()


class FaultyServer(HttpServer):
    """Draws each request's fault at random, and keeps counts in place of a log."""

    def __init__(self, root: Path, seed: int) -> None:
        super().__init__(root, LATENCY, ranges=True)
        self.counts: collections.Counter[str] = collections.Counter()
        self._random = random.Random(seed)

    def _choose_fault(self, request: Request) -> dict[str, str]:
        self.clear()
        weights = [1 - sum(FAULTS.values()), *FAULTS.values()]
        (request.fault,) = self._random.choices([None, *FAULTS], weights)
        self.counts[str(request.fault).lower()] += 1
        return {"Retry-After": "0"} if request.fault == 429 else {}


if __name__ == "__main__":
    with FaultyServer(Path(sys.argv[1]), int(sys.argv[2])) as server:
        print(server.url, flush=True)
        sys.stdin.read()  # It ends when the parent does, however that happens.
    print(json.dumps(server.counts))
