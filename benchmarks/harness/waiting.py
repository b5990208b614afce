"""Waits for other programs, with a deadline."""

import subprocess
import time
from collections.abc import Callable
from pathlib import Path

PATIENCE = 300  # Seconds, after which a wait counts as a hang.


def wait_until(has_happened: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + PATIENCE
    while not has_happened():
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {PATIENCE} s for {what}.")
        time.sleep(0.05)


def wait_for_output(process: subprocess.Popen[bytes], log: Path, text: str) -> None:
    """Wait until a program has written `text` to its log. Raise if the program ends or hangs."""

    def has_written() -> bool:
        if process.poll() is not None:
            raise RuntimeError(f"A program has ended before it wrote {text!r}.")
        return text in log.read_text()

    try:
        wait_until(has_written, f"a program to write {text!r}")
    except Exception as error:
        error.add_note(f"Its log ends:\n{log.read_text()[-6000:]}")
        raise
