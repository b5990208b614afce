import pytest
import torch

from tests.device.simulation import SimulatedGpus


class RealGpus:
    def delayed(self, kernel):
        torch.cuda._sleep(200_000_000)
        kernel()


@pytest.fixture(params=["simulated", pytest.param("real", marks=pytest.mark.gpu)])
def gpus(request, monkeypatch):
    """The machine's GPUs. `delayed(kernel)` queues work that the current stream gets to late."""
    return SimulatedGpus(monkeypatch) if request.param == "simulated" else RealGpus()


@pytest.fixture
def cuda(gpus):
    return "cuda"


@pytest.fixture
def last_gpu(gpus):
    """The index of a GPU that new threads do not start on."""
    if torch.cuda.device_count() < 2:
        pytest.skip("there is only one GPU")
    yield torch.cuda.device_count() - 1
    torch.cuda.set_device(0)
