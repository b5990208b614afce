"""Calls the user's functions so that their randomness comes from a seed."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

_FUNCTIONS = (
    "rand randn randint randperm rand_like randn_like randint_like bernoulli multinomial normal "
    "poisson binomial _sample_dirichlet _standard_gamma"
)
_METHODS = (
    "uniform_ normal_ random_ bernoulli bernoulli_ multinomial exponential_ geometric_ "
    "log_normal_ cauchy_"
)
_RANDOM = frozenset(
    [getattr(torch, name) for name in _FUNCTIONS.split()]
    + [getattr(torch.Tensor, name) for name in _METHODS.split()]
)


class UserFunction:
    """`function(value)`, or `function(value, rng)` if it has a parameter named `rng`."""

    def __init__(self, function: Callable[..., Any], *, rng_in_second_place: bool = False) -> None:
        """With `rng_in_second_place`, a required second parameter gets it under any name."""
        self._function = function
        try:
            inner = function.forward if isinstance(function, torch.nn.Module) else function
            parameters = list(inspect.signature(inner).parameters.values())
        except (TypeError, ValueError):  # Some native functions have no signature.
            parameters = []
        self._by_name = any(p.name == "rng" and p.kind != p.POSITIONAL_ONLY for p in parameters)
        self._by_place = not self._by_name and any(
            p.name == "rng"
            or (rng_in_second_place and p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD)
            for p in parameters[1:2]
        )

    def __call__(self, value: Any, seed: int) -> Any:
        with SeededTorch(seed):
            if self._by_name:
                return self._function(value, rng=np.random.default_rng(seed))
            if self._by_place:
                return self._function(value, np.random.default_rng(seed))
            return self._function(value)


class SeededTorch(TorchFunctionMode):
    """Gives torch's random functions a generator of their own, in this thread only.

    torchvision's transforms draw from the global generator, so on threads their results would
    depend on timing, and would shift the training loop's own random numbers.
    """

    def __init__(self, seed: int) -> None:
        super().__init__()
        self._seed = seed
        self._generators: dict[torch.device, torch.Generator] = {}

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Any,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        if func in _RANDOM and kwargs.get("generator") is None:
            device = kwargs.get("device") or (getattr(args[0], "device", None) if args else None)
            if (device := torch.device(device or "cpu")).type != "meta":
                if device not in self._generators:
                    self._generators[device] = torch.Generator(device).manual_seed(self._seed)
                kwargs = {**kwargs, "generator": self._generators[device]}
        return func(*args, **kwargs)
