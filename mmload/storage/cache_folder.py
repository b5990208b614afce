"""The folder in which the processes of a machine keep what they could make again."""

import os
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    return Path(os.environ.get("MMLOAD_CACHE_DIR") or platformdirs.user_cache_dir("mmload"))
