"""Waits for what happens on mmload's threads."""

import contextlib
import gc
import logging
import threading
import tracemalloc

PATIENCE = 10  # Seconds, which only a failing test waits out.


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
    """Return the Python memory that `make`'s result keeps.

    Without a GIL, the interpreter at times holds on to about 120 kB more, so try a few times.
    """
    started = Threads()
    tracemalloc.start()
    try:
        _kept = make()
        assert started.end()
        gc.collect()
        return tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()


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
