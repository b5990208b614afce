"""`Retry`: how hard to try a remote read."""

import dataclasses

from mmload import options


@dataclasses.dataclass(frozen=True, kw_only=True)
class Retry:
    """Options for how often, and for how long, to try a remote read.

    Attributes:
        attempts: The tries in a row that may bring nothing. One that brings part of a file starts
            the count again.
        timeout: The seconds without a byte after which a try is given up.
        backoff: The first pause, in seconds. Each further one is twice as long, up to 20 seconds,
            and all are shortened at random by up to half.
    """

    attempts: int = 8
    timeout: float = 30.0
    backoff: float = 0.1

    def __post_init__(self) -> None:
        options.integer("attempts", self.attempts)
        options.positive("timeout", self.timeout)
        options.number("backoff", self.backoff)
