"""One contestant's warm epochs, watched from outside by py-spy.

py-spy looks at the process at random moments, `RATE` times a second, without pausing it. Each look
that finds the GIL held stands for 1 / `RATE` seconds. A look fails when a stack changes under it,
which takes the GIL, so failed looks count as held too.
"""

import os
import re
import shutil
import signal
import subprocess
import sysconfig
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from benchmarks.harness.trial import Trial

PY_SPY = shutil.which("py-spy", path=sysconfig.get_path("scripts")) or shutil.which("py-spy")
RATE = 500
REST = 1.0  # Seconds for a loader to fill its queues, so that its lead is the same at both ends.


@dataclass(frozen=True)
class Held:
    """What a trial found. The relative error of sampling is about 1 / sqrt(`looks_held`)."""

    samples_per_second: float
    us_per_sample: float
    looks_held: int


@dataclass(frozen=True)
class HeldTrial(Trial):
    """A warm-up epoch, and then whole epochs under py-spy."""

    def _measure(self, load: Callable[..., Any]) -> Held:
        command = [PY_SPY, "record", "--gil", "--idle", "--nonblocking", f"--rate={RATE}"]
        command += [f"--pid={os.getpid()}", "--format=raw", f"--output={os.devnull}"]
        with closing(load(self.workload, **self.contestant.options)) as epochs:
            for _ in next(epochs):
                pass
            time.sleep(REST)
            with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as spy:
                try:
                    if not any("Sampling" in line for line in spy.stdout):
                        raise RuntimeError("py-spy could not attach. It may need root for that.")
                    samples, seconds, _ = self._time(epochs)
                    time.sleep(REST)
                finally:
                    spy.send_signal(signal.SIGINT)
                summary = spy.stdout.read()
        if not (counts := re.search(r"Samples: (\d+) Errors: (\d+)", summary)):
            raise RuntimeError(f"py-spy gave no counts: {summary}")
        looks = sum(map(int, counts.groups()))
        return Held(samples / seconds, looks / RATE / samples * 1e6, looks)
