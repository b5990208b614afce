"""Small datasets, each of which does something that users' datasets do."""

import random
import time

import numpy as np
import torch
from torch.utils import data
from torch.utils.data import get_worker_info

NUMBERS = data.TensorDataset(torch.arange(23))


class Lambda(data.Dataset):
    def __init__(self, function, length=12):
        self.function, self.length = function, length

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return self.function(index)


class Generated(data.IterableDataset):
    def __init__(self, function):
        self.function = function

    def __iter__(self):
        return iter(self.function())


def own_share():
    info = get_worker_info()
    return range(info.id, 23, info.num_workers) if info else range(23)


def draws(index):
    return torch.rand(()).item(), np.random.rand(), random.random()


class Seeking(data.Dataset):
    """Reads bytes through one handle, which it opens at once or at first use."""

    def __init__(self, path, lazily, mode="rb"):
        self.path, self.file = path, None if lazily else path.open(mode, buffering=0)

    def __len__(self):
        return 40

    def __getitem__(self, index):
        self.file = self.file or self.path.open("rb")
        self.file.seek(index)
        time.sleep(0.001)
        return self.file.read(1)[0]


def seeded():
    return torch.Generator().manual_seed(3)
