import pytest
import torch

from mmload.device.transfer import Transfer


@pytest.fixture(params=["simulated", pytest.param("real", marks=pytest.mark.gpu)])
def cuda(request, monkeypatch):
    """The device "cuda", and a stand-in for it that does the GPU's share on CPU tensors."""
    if request.param == "simulated":
        monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
        on_cpu = Transfer(torch.device("cpu"))
        monkeypatch.setattr("mmload.loader.epoch.transfer_to", lambda device: on_cpu)
    return "cuda"
