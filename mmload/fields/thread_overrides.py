"""Makes another library's functions answer for one thread, where they would for the process.

User code imports such functions by name, so replacing them would come too late: their bodies are
replaced. On every other thread they do what they did before.
"""

import threading
import types
from collections.abc import Callable
from typing import Any


class ThreadOverrides:
    """A set of functions, each of which stands for a method of the object that a thread entered."""

    def __init__(self, methods: dict[Callable[..., Any], str]) -> None:
        """Nothing is changed until a thread first enters."""
        self._waiting = methods
        self._entered = _Entered()
        self._lock = threading.Lock()

    def enter(self, target: object) -> None:
        if self._waiting:
            with self._lock:
                for function, method in self._waiting.items():
                    self._override(function, method)
                self._waiting = {}
        self._entered.targets.append(target)

    def leave(self) -> None:
        self._entered.targets.pop()

    def _override(self, function: Any, method: str) -> None:
        original = types.FunctionType(
            function.__code__, function.__globals__, argdefs=function.__defaults__
        )

        def call(*args: Any, **kwargs: Any) -> Any:
            targets = self._entered.targets
            return (getattr(targets[-1], method) if targets else original)(*args, **kwargs)

        def body(*args: Any, _call: Any, **kwargs: Any) -> Any:  # It can have no closure.
            return _call(*args, **kwargs)

        function.__wrapped__, function.__kwdefaults__ = original, {"_call": call}
        function.__code__ = body.__code__


class _Entered(threading.local):
    def __init__(self) -> None:
        self.targets: list[object] = []
