"""What the process tree holds, and whether that grows."""

import contextlib
import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import psutil

MOST_GROWTH = 0.05


class Holdings(NamedTuple):
    """Sums over this process and its helpers.

    Attributes:
        memory: Anonymous and shared bytes, each page counted once. Libraries' code is left out,
            since it would only dilute a leak.
        files: Open files other than `connections`, of which a warm loader keeps a varying number.
    """

    memory: int
    files: int
    connections: int
    threads: int


def holdings(*, without: int) -> Holdings:
    """Measure the tree, without the process of that id."""
    root, each = psutil.Process(), []
    for process in [root, *root.children(recursive=True)]:
        if process.pid != without:
            with contextlib.suppress(psutil.NoSuchProcess, ProcessLookupError, FileNotFoundError):
                each.append(_of(process))
    return Holdings(*map(sum, zip(*each, strict=True)))


def judged(settled: Sequence[Holdings]) -> Iterator[tuple[str, bool]]:
    """Yield findings on the first and last third of the measurements, and whether each is good."""
    third = len(settled) // 3
    first, last = settled[:third], settled[-third:]
    before, after = (statistics.median(each.memory for each in part) for part in (first, last))
    growth = after / before - 1
    text = f"memory: {before / 1e6:.1f} MB, then {after / 1e6:.1f} MB, {growth:+.1%}"
    yield f"{text} (must be under {MOST_GROWTH:.0%})", growth < MOST_GROWTH
    for name in ("files", "connections", "threads"):
        early, late = ([getattr(each, name) for each in part] for part in (first, last))
        text = f"{name}: {min(early)} to {max(early)}, then {min(late)} to {max(late)}"
        if name == "threads":  # Their number is tuned all the time.
            yield text, True
        else:  # Some come and go, but a leak lifts the lowest count too.
            yield f"{text} (must be flat)", min(late) <= max(early)


def _of(process: psutil.Process) -> Holdings:
    lines = map(str.split, Path(f"/proc/{process.pid}/smaps_rollup").read_text().splitlines())
    memory = 1024 * sum(int(line[1]) for line in lines if line[0] in ("Pss_Anon:", "Pss_Shmem:"))
    connections = len(process.net_connections("tcp"))
    return Holdings(memory, process.num_fds() - connections, connections, process.num_threads())
