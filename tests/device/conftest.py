from unittest import mock

import pytest
import torch
from torch.overrides import TorchFunctionMode


class OnTheCpu(TorchFunctionMode):
    """Has torch do on the CPU whatever it is asked to do on a GPU."""

    def __init__(self, _):
        super().__init__()

    def __torch_function__(self, function, types, arguments=(), options=None):
        def moved(value):
            is_gpu = isinstance(value, torch.device) and value.type == "cuda"
            return torch.device("cpu") if is_gpu else value

        if function is torch.Tensor.pin_memory:
            return arguments[0]
        options = {name: moved(value) for name, value in (options or {}).items()}
        options.pop("pin_memory", None)
        return function(*map(moved, arguments), **options)


@pytest.fixture(params=["simulated", pytest.param("real", marks=pytest.mark.gpu)])
def cuda(request, monkeypatch):
    """The device "cuda". The simulated one has torch's CUDA calls, and works on CPU tensors."""
    if request.param == "simulated":
        for name in ("Event", "Stream", "cudart", "current_stream", "set_device"):
            monkeypatch.setattr(torch.cuda, name, mock.MagicMock())
        monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
        monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
        for name in ("device", "stream"):  # All of mmload's work on a GPU lies inside these.
            monkeypatch.setattr(torch.cuda, name, OnTheCpu)
    return "cuda"
