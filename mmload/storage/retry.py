"""`Retry`: how hard to try a remote read."""

import dataclasses

from mmload import options

_PATIENCE = 150.0  # Two minutes of outage, and time to spare.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Retry:
    """Options for how often, and for how long, to try a remote read.

    Attributes:
        attempts: The tries in a row that may bring nothing. One that brings part of a file starts
            the count again.
        timeout: The seconds after which a try is given up, if they brought no byte, or less than
            1 kB a second.
        backoff: The first pause, in seconds. Each further one is twice as long, up to 20 seconds,
            and all are shortened at random by up to half.
        patience: The seconds for which an outage is waited out, even if that takes more tries than
            `attempts`. `None` means 150, or 0 if another option is set below its default.
    """

    attempts: int = 8
    timeout: float = 30.0
    backoff: float = 0.1
    patience: float | None = None

    def __post_init__(self) -> None:
        options.integer("attempts", self.attempts)
        options.positive("timeout", self.timeout)
        options.number("backoff", self.backoff)
        if self.patience is not None:
            options.number("patience", self.patience)


def patience_of(retry: Retry) -> float:
    if retry.patience is not None:
        return retry.patience
    names = ("attempts", "timeout", "backoff")
    is_hasty = any(getattr(retry, name) < getattr(Retry, name) for name in names)
    return 0.0 if is_hasty else _PATIENCE
