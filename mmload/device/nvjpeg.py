"""JPEG decoding on the GPU, by nvJPEG through TorchCodec."""

from collections.abc import Sequence

import torch

from mmload.errors import needing_extra


def check_installed() -> None:
    with needing_extra("cuda"):
        from torchcodec.decoders import decode_jpeg  # noqa: F401


def decode(files: Sequence[torch.Tensor], device: torch.device) -> list[torch.Tensor | None]:
    """Return `uint8 (3, H, W)` for each file, or `None` for one that nvJPEG refuses.

    It wants a whole batch in one call, and fails as a whole. So a failed batch is tried in halves.
    """
    from torchcodec.decoders import decode_jpeg

    try:
        return list(decode_jpeg(list(files), device=device))
    except (torch.OutOfMemoryError, torch.AcceleratorError):
        raise
    except (RuntimeError, ValueError):
        if len(files) == 1:
            return [None]
    middle = len(files) // 2
    return decode(files[:middle], device) + decode(files[middle:], device)
