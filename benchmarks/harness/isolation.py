"""Runs a trial in a fresh interpreter, so that no contestant inherits anything from another.

Only one such process lives at a time: there is none to compete for a core, or to share the pages
of a library and so lower the memory figure.
"""

import os
import pickle
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness.trial import Absence, Measurement, Trial

REPOSITORY = Path(__file__).parents[2]
TIMEOUT = 600.0
LOG_LINES_SHOWN = 20


def run_isolated(trial: Trial) -> Measurement | Absence:
    """Run `trial` in a new process. A crash or a hang is an `Absence` with the end of its log."""
    with TemporaryDirectory(prefix="mmload-trial-") as name:
        folder = Path(name)
        (folder / "trial").write_bytes(pickle.dumps(trial))
        if problem := _supervise(trial, folder):
            log = (folder / "log").read_text(errors="replace").splitlines()
            return Absence("\n".join([problem, *log[-LOG_LINES_SHOWN:]]), failed=True)
        outcome: Measurement | Absence = pickle.loads((folder / "outcome").read_bytes())
        return outcome


def _supervise(trial: Trial, folder: Path) -> str | None:
    """Run the process to its end, leave none of its workers behind, and say what went wrong."""
    timeout = TIMEOUT + trial.length.seconds
    with (folder / "log").open("wb") as log:
        process = subprocess.Popen(
            [sys.executable, "-c", f"from {__name__} import serve; serve()", folder],
            cwd=REPOSITORY,
            env={**os.environ, **trial.contestant.environment},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            process_group=0,
        )
    try:
        status = process.wait(timeout)
    except subprocess.TimeoutExpired:
        return f"did not finish in {timeout:.0f} seconds"
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    return f"failed with exit status {status}" if status else None


def serve() -> None:
    """Be the new process: run the trial in the folder named on the command line."""
    folder = Path(sys.argv[1])
    trial: Trial = pickle.loads((folder / "trial").read_bytes())
    (folder / "outcome").write_bytes(pickle.dumps(trial.run()))
    # The loader is closed by now, and unloading torch would add a second to every trial.
    os._exit(0)
