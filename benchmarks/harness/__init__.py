"""Runs a race fairly and reports it. Knows nothing of media, torch or any peer.

A benchmark supplies three things, and hands them to `run`:

- a `Workload`: the data, and what a correct epoch of it looks like;
- `Contestant`s: each names a generator function that yields one epoch after another;
- `Target`s: the ratios that mmload should reach.

`trial` measures one contestant once, in a fresh process. `rounds` alternates the trials, so that
a slow minute of the machine falls on everyone, and `standings` takes the medians.
"""

from benchmarks.harness.command import argument_parser, parse, positive, run
from benchmarks.harness.contestant import Contestant, Workload, WrongOutputError, expect
from benchmarks.harness.machine import cores
from benchmarks.harness.targets import Target

__all__ = [
    "Contestant",
    "Target",
    "Workload",
    "WrongOutputError",
    "argument_parser",
    "cores",
    "expect",
    "parse",
    "positive",
    "run",
]
