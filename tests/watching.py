"""Waits for what happens on mmload's threads."""

import contextlib
import gc
import logging
import sysconfig
import threading
import time
import tracemalloc

PATIENCE = 10  # Seconds, which only a failing test waits out.
IS_FREE_THREADED = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))

#: Free-threaded Python at times holds on to about 120 kB more, so `bytes_held_by` needs retries.
MEMORY_TRIES = 4 if IS_FREE_THREADED else 1

pauses = []  # An item for each call of `pause`.


def pause(seconds=0.01):
    """Take a moment, which the fixture `long_pauses` makes count as a minute."""
    time.sleep(seconds)
    pauses.append(None)


def eventually(condition):
    """Wait for something that sets no event, and tell whether it came."""
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.005)
    return True


class Threads:
    """The threads that mmload has started since this was made."""

    def __init__(self):
        self._before = set(threading.enumerate())

    def alive(self):
        new = set(threading.enumerate()) - self._before
        return {thread for thread in new if thread.name.startswith("mmload")}

    def end(self, patience=PATIENCE):
        """Wait for them to end, and tell whether they did."""
        for thread in self.alive():
            thread.join(patience)
        return not self.alive()


def bytes_held_by(make):
    """Return the Python memory that `make`'s result keeps."""
    started = Threads()
    tracemalloc.start()
    try:
        _kept = make()
        assert started.end()
        gc.collect()
        blocks = tracemalloc.take_snapshot().traces
        return sum(block.size for block in blocks if not _is_table_of_strings(block))
    finally:
        tracemalloc.stop()


def _is_table_of_strings(block):
    """`pathlib` interns names, and whichever fills Python's table is charged for a new table."""
    return block.size > 2**18 and "pathlib" in block.traceback[0].filename


@contextlib.contextmanager
def when_logged(action):
    """Call `action` whenever mmload logs, and give the list of messages."""
    messages = []

    class Handler(logging.Handler):
        def emit(self, record):
            messages.append(record.getMessage())
            action()

    logger, handler = logging.getLogger("mmload"), Handler()
    logger.addHandler(handler)
    try:
        yield messages
    finally:
        logger.removeHandler(handler)


@contextlib.contextmanager
def no_garbage_collection():
    """Leave reference cycles alive, as a long wait for a full collection would."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
