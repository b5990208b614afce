"""Where the loader is in its epochs."""

import warnings

_RESTARTS_BEFORE_WARNING = 3


class Position:
    """The epoch that the next loop runs. Only the consumer's thread touches it.

    The first loop to hand over its last batch moves it, unless `set_epoch` came in between. So an
    abandoned loop leaves no trace, even on another that is still going.
    """

    def __init__(self, *, shuffled: bool) -> None:
        self.epoch = 0
        self._shuffled = shuffled
        self._token = object()
        self._starts = 0  # Of this epoch.

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch
        self._token = object()
        self._starts = 0

    def begin_loop(self) -> object:
        """Return the token with which this loop may end the epoch."""
        self._starts += 1
        if self._shuffled and self._starts == _RESTARTS_BEFORE_WARNING + 1:
            warnings.warn(
                f"Epoch {self.epoch} was begun {self._starts} times and never finished, so each "
                "loop got the same batches. Keep one iterator, or call set_epoch() first.",
                stacklevel=3,
            )
        return self._token

    def end_epoch(self, loop: object) -> None:
        if loop is self._token:
            self.set_epoch(self.epoch + 1)
