"""Says why `on_bad_shard="skip"` leaves a shard out: to the log, and to `mmload check`."""

import contextlib
import logging
from collections.abc import Iterator

_log = logging.getLogger("mmload")


def log_bad_shard(reason: str) -> None:
    _log.warning("A bad shard is left out. %s", reason, extra={"bad_shard": reason})


@contextlib.contextmanager
def collected_bad_shards() -> Iterator[list[str]]:
    """Give a list that gets each reason once, from any thread, in place of the log."""
    reasons: list[str] = []

    def is_logged(record: logging.LogRecord) -> bool:
        reason = getattr(record, "bad_shard", None)
        if reason and reason not in reasons:
            reasons.append(reason)
        return not reason

    _log.addFilter(is_logged)
    try:
        yield reasons
    finally:
        _log.removeFilter(is_logged)
