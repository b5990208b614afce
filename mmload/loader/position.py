"""Where the loader is in its epochs."""

import warnings

_RESTARTS_BEFORE_WARNING = 3


class Position:
    """The epoch that the next loop runs. Only the consumer's thread touches it.

    Just the latest loop moves it, and only by handing over its last batch. So an abandoned loop
    leaves no trace, and an older one that is still going cannot undo `set_epoch`.
    """

    def __init__(self, *, shuffled: bool) -> None:
        self.epoch = 0
        self._shuffled = shuffled
        self._latest_loop: object = None
        self._starts = 0  # Of this epoch.

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch
        self._latest_loop = None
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
        self._latest_loop = object()
        return self._latest_loop

    def end_epoch(self, loop: object) -> None:
        if loop is self._latest_loop:
            self.set_epoch(self.epoch + 1)
