"""The fastest recipe in PyTorch's own libraries: libjpeg-turbo to a tensor, then v2 on uint8."""

import torch
from torchcodec.decoders import decode_jpeg
from torchvision.transforms import v2

from benchmarks.images.workload import SIZE

AUGMENT = v2.Compose([v2.RandomResizedCrop(SIZE, antialias=True), v2.RandomHorizontalFlip()])


def load_image(jpeg: str | bytes) -> torch.Tensor:
    """Turn a JPEG's path or bytes into an augmented `uint8 (3, SIZE, SIZE)`."""
    image: torch.Tensor = AUGMENT(decode_jpeg(jpeg))
    return image
