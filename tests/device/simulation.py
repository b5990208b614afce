"""Four GPUs, simulated at the level of torch's CUDA calls.

A tensor "on a GPU" is a CPU tensor whose memory is on a list. Each thread has a current device and
stream. Work runs at once, but for a `delayed` kernel, which runs only when something waits for it.
"""

import contextlib
import threading
from types import SimpleNamespace

import torch
from torch.overrides import TorchFunctionMode


class Stream:
    def __init__(self, device=None, priority=0):
        self.kernels = []

    def synchronize(self):
        with contextlib.suppress(IndexError):
            while True:
                self.kernels.pop(0)()

    def wait_stream(self, other):
        other.synchronize()


class Event:
    def __init__(self, blocking=False):
        pass

    def record(self, stream):
        self.synchronize = stream.synchronize


class ThreadState(threading.local):
    device = 0
    stream = None


class OnTheCpu(TorchFunctionMode):
    """Has torch do on the CPU whatever it is asked to do on a GPU."""

    def __init__(self, gpus):
        super().__init__()
        self.gpus = gpus

    def __torch_function__(self, function, types, arguments=(), options=None):
        def moved(value):
            return torch.device("cpu") if is_gpu(value) else value

        if function is torch.Tensor.to and any(map(is_gpu, arguments)):
            return self.gpus.copied(arguments[0])
        if function is torch.Tensor.pin_memory:  # As torch does it, with the same strides.
            (tensor,) = arguments
            pinned = torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype)
            return pinned.copy_(tensor)
        options = {name: moved(value) for name, value in (options or {}).items()}
        options.pop("pin_memory", None)
        return function(*map(moved, arguments), **options)


class SimulatedGpus:
    def __init__(self, monkeypatch):
        self.thread = ThreadState()
        self._default_stream = Stream()
        self._memory = {}  # By address. It keeps each tensor, so that no address comes twice.
        runtime = SimpleNamespace(
            cudaError=SimpleNamespace(success=0),
            cudaHostRegister=lambda address, size, flags: 0,
            cudaHostUnregister=lambda address: 0,
        )
        calls = {
            "Event": Event,
            "Stream": Stream,
            "cudart": lambda: runtime,
            "current_device": lambda: self.thread.device,
            "current_stream": lambda device=None: self.thread.stream or self._default_stream,
            "device": lambda device: self._selecting("device", index_of(device)),
            "device_count": lambda: 4,
            "is_initialized": lambda: True,
            "set_device": lambda device: setattr(self.thread, "device", index_of(device)),
            "stream": lambda stream: self._selecting("stream", stream),
        }
        for name, call in calls.items():
            monkeypatch.setattr(torch.cuda, name, call)
        monkeypatch.setattr(torch.Tensor, "cuda", lambda tensor: self.copied(tensor))
        monkeypatch.setattr(torch.Tensor, "is_cuda", property(self._holds))
        monkeypatch.setattr(torch.Tensor, "record_stream", record_stream)

    def delayed(self, kernel):
        torch.cuda.current_stream().kernels.append(kernel)

    def copied(self, tensor):
        if self._holds(tensor):
            return tensor
        copy = tensor.clone()
        self._memory |= dict.fromkeys(addresses_of(copy), copy)
        return copy

    def _holds(self, tensor):
        return addresses_of(tensor) <= self._memory.keys()

    @contextlib.contextmanager
    def _selecting(self, name, value):
        """All of mmload's work on a GPU lies inside such a block."""
        before = getattr(self.thread, name)
        setattr(self.thread, name, value)
        try:
            with OnTheCpu(self):
                yield
        finally:
            setattr(self.thread, name, before)


def addresses_of(tensor):
    """Return where the blocks of memory begin that a tensor is made of."""
    names = {
        torch.sparse_coo: ("_indices", "_values"),
        torch.sparse_csr: ("crow_indices", "col_indices", "values"),
        torch.jagged: ("offsets", "values"),
    }
    parts = [getattr(tensor, name)() for name in names.get(tensor.layout, ())] or [tensor]
    return {part.untyped_storage().data_ptr() for part in parts}


def record_stream(tensor, stream):
    if tensor.layout != torch.strided or tensor.is_nested:
        raise NotImplementedError("Could not run 'aten::record_stream' on this backend.")


def is_gpu(value):
    return isinstance(value, torch.device) and value.type == "cuda"


def index_of(device):
    return getattr(device, "index", device)
