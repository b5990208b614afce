"""Process-wide settings that a script may change, and that its helpers must copy."""

import contextlib
import os
import sys
from typing import NamedTuple

import torch
from PIL import Image, ImageFile


class Settings(NamedTuple):
    """The working directory, the import path, torch's default dtype and Pillow's limits."""

    folder: str
    search_path: list[str]
    dtype: torch.dtype
    most_pixels: int | None
    loads_truncated: bool

    @classmethod
    def current(cls) -> "Settings":
        folder = os.readlink("/proc/self/cwd")  # `getcwd` raises if it has been removed.
        pillow = Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES
        return cls(folder, sys.path, torch.get_default_dtype(), *pillow)

    def adopt(self) -> None:
        """Apply these settings to the current process."""
        with contextlib.suppress(OSError):
            os.chdir(self.folder)
        sys.path[:] = self.search_path
        torch.set_default_dtype(self.dtype)
        Image.MAX_IMAGE_PIXELS = self.most_pixels
        ImageFile.LOAD_TRUNCATED_IMAGES = self.loads_truncated
