"""What a script sets for its whole process, and expects its workers to have too."""

import contextlib
import os
import sys
from typing import NamedTuple

import torch
from PIL import Image, ImageFile


class Settings(NamedTuple):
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
        with contextlib.suppress(OSError):
            os.chdir(self.folder)
        sys.path[:] = self.search_path
        torch.set_default_dtype(self.dtype)
        Image.MAX_IMAGE_PIXELS = self.most_pixels
        ImageFile.LOAD_TRUNCATED_IMAGES = self.loads_truncated
