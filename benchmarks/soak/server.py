"""A file server that keeps failing, in a process of its own."""

import collections
import json
import random
import select
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mmload.testing import http_server

REPOSITORY = Path(__file__).parents[2]
LATENCY = 0.002
TICK = 0.05  # Seconds between readings of the server's log.
#: The share of the requests that each fault hits.
FAULTS: dict[int | str, float] = {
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


def serve(root: Path, seed: int) -> collections.Counter[str]:
    """Serve until standard input closes, as it does when the parent ends. Count the faults.

    Each request draws a fault, or none, for a later request of the same file.
    """
    draws, weights = random.Random(seed), [1 - sum(FAULTS.values()), *FAULTS.values()]
    counts: collections.Counter[str] = collections.Counter()
    due: collections.Counter[tuple[str, int | str]] = collections.Counter()
    with http_server(root, latency=LATENCY) as server:
        print(server.url, flush=True)
        while not select.select([sys.stdin], [], [], TICK)[0]:
            log = server.requests
            server.clear()  # The log would grow for the whole run. This forgets the faults too.
            for request in log:
                counts[str(request.fault).lower()] += 1
                if request.fault:
                    due[request.path, request.fault] -= 1
                if fault := draws.choices([None, *FAULTS], weights)[0]:
                    due[request.path, fault] += 1
            for (path, fault), times in (+due).items():
                server.inject(
                    fault, times=times, path=path, retry_after=0 if fault == 429 else None
                )
    return counts


if __name__ == "__main__":
    print(json.dumps(serve(Path(sys.argv[1]), int(sys.argv[2]))))
