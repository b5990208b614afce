"""What is done with each batch: nothing, or a training step."""

import torch
from torch import nn
from torchvision.models import resnet50

from benchmarks.gpu.workload import GpuWorkload
from benchmarks.images.workload import CLASSES, SIZE, Batch

TUNING_STEPS = 3


class Discard:
    """Drops each batch. Building it starts CUDA, so that no loader's first batch pays for that."""

    def __init__(self, workload: GpuWorkload) -> None:
        self._on_gpu = workload.on_gpu
        torch.zeros(1, device=workload.device)
        self.device_name = torch.cuda.get_device_name() if self._on_gpu else "CPU"

    def __call__(self, batch: Batch) -> None:
        """Use a batch."""

    def wait(self) -> None:
        """Return once the device has done all that it was given."""
        if self._on_gpu:
            torch.cuda.synchronize()


class Train(Discard):
    """Trains ResNet-50 from random weights: bf16 autocast, channels-last, SGD with momentum.

    Building it takes a few steps on noise, in which cuDNN chooses its kernels. No loader exists
    yet, so none can fill its queue meanwhile. Without a GPU, a tiny model stands in.
    """

    def __init__(self, workload: GpuWorkload) -> None:
        super().__init__(workload)
        torch.backends.cudnn.benchmark = True
        with torch.device(workload.device):
            model = resnet50() if workload.on_gpu else _tiny_model()
        self._model = model.to(memory_format=torch.channels_last)
        self._optimizer = torch.optim.SGD(self._model.parameters(), lr=0.01, momentum=0.9)
        for _ in range(TUNING_STEPS):
            self(noise(workload))
        self.wait()

    def __call__(self, batch: Batch) -> None:
        """Queue a step, without waiting for its result."""
        images, labels = batch
        with torch.autocast(images.device.type, dtype=torch.bfloat16):
            scores = self._model(images.contiguous(memory_format=torch.channels_last))
            loss = nn.functional.cross_entropy(scores, labels)
        self._optimizer.zero_grad()
        loss.backward()
        self._optimizer.step()


def noise(workload: GpuWorkload) -> Batch:
    """Return a batch of random pixels, on the device and in the model's layout."""
    images = torch.rand(workload.batch_size, SIZE, SIZE, 3, device=workload.device) * 4 - 2
    labels = torch.arange(workload.batch_size, device=workload.device) % CLASSES
    return images.permute(0, 3, 1, 2), labels


def _tiny_model() -> nn.Module:
    return nn.Sequential(nn.AvgPool2d(SIZE // 4), nn.Flatten(), nn.Linear(3 * 4 * 4, CLASSES))
