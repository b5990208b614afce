"""A file server that keeps failing, in a process of its own."""

import collections
import json
import random
import select
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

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
    "drip": 0.001,
}
#: Troubles of the whole server, which take turns: the seconds, the fault and its options.
SPELLS: list[tuple[float, int | str, dict[str, Any]]] = [
    (20, "throttle", {"above": 4}),
    (5, "expired", {"method": "GET"}),
    (120, 503, {}),
    (10, "drop", {}),
]
CALM = 60  # Seconds after each spell.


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

    Each sound request draws a fault, or none, for a later request of the same file.
    """
    draws, weights = random.Random(seed), [1 - sum(FAULTS.values()), *FAULTS.values()]
    counts: collections.Counter[str] = collections.Counter()
    due: collections.Counter[tuple[str, int | str]] = collections.Counter()
    with http_server(root, latency=LATENCY) as server:
        print(server.url, flush=True)
        start = time.monotonic()
        while not select.select([sys.stdin], [], [], TICK)[0]:
            log = server.requests
            server.clear()  # The log would grow for the whole run. This forgets the faults too.
            for trouble, options in _spells_at(time.monotonic() - start):
                server.inject(trouble, **options)
            for request in log:
                counts[str(request.fault).lower()] += 1
                if request.fault and due[request.path, request.fault] > 0:
                    due[request.path, request.fault] -= 1
                if not request.fault and (fault := draws.choices([None, *FAULTS], weights)[0]):
                    due[request.path, fault] += 1
            for (path, fault), times in (+due).items():
                server.inject(
                    fault, times=times, path=path, retry_after=0 if fault == 429 else None
                )
    return counts


def _spells_at(elapsed: float) -> Iterator[tuple[int | str, dict[str, Any]]]:
    elapsed %= sum(seconds + CALM for seconds, *_ in SPELLS)
    for seconds, fault, options in SPELLS:
        if 0 <= elapsed < seconds:
            yield fault, options
        elapsed -= seconds + CALM


if __name__ == "__main__":
    print(json.dumps(serve(Path(sys.argv[1]), int(sys.argv[2]))))
