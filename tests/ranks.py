"""Runs all the ranks of a job in this process, one after another."""

import itertools
import json

import mmload
from tests.making import write_tar
from tests.storage.test_storage import in_memory

# Three samples to a run, and twelve to a window, give or take the padding of a tar.
SMALL_WINDOWS = {"run_size": 3 * 2048, "window_size": 12 * 2048}


def rows(count, prefix="", bad=()):
    """Return a dataset whose sample `n` has the key and text `prefix + n`. Bad ones have none."""
    keys = [f"{prefix}{n}" for n in range(count)]
    cells = [{"id": key, "other" if n in bad else "txt": key} for n, key in enumerate(keys)]
    return mmload.Dataset(cells, key="id")


def write_shards(folder, sizes, prefix="", bad=(), size=1024):
    """Write those samples as tars with so many in each, and return the folder."""
    folder.mkdir(exist_ok=True)
    for shard, span in enumerate(itertools.pairwise(itertools.accumulate(sizes, initial=0))):
        names = (f"{prefix}{n}.{'other' if n in bad else 'txt'}" for n in range(*span))
        write_tar(folder / f"{shard:02}.tar", dict.fromkeys(names, "x" * size))
    return folder


def remote(folder, **options):
    """Return the tars of a folder as remote shards."""
    files = {f"mem://b/{path.name}": path.read_bytes() for path in folder.glob("*.tar")}
    return in_memory("mem://b", files, **options)


def loader_of(dataset, **options):
    """Return a loader whose batches have keys, and a random draw for each sample."""

    def augment(sample, rng):
        return sample | {"draw": int(rng.integers(2**62))}

    fields = {"key": mmload.Key(), "valid": mmload.Valid(), "txt": mmload.Text("txt")}
    defaults = {"threads": 0, "shuffle": True, "transform": augment, **SMALL_WINDOWS}
    return mmload.Loader(dataset, fields, output="numpy", **defaults | options)


class Job:
    """What each rank got in one loop, or in its first `steps`, and the state afterwards."""

    def __init__(self, dataset, world_size=1, *, state=None, steps=None, **options):
        self.batches, self.stats, self.lengths, states = [], [], [], []
        for rank in range(world_size):
            with loader_of(dataset, rank=rank, world_size=world_size, **options) as loader:
                if state:
                    loader.load_state_dict(state)
                self.lengths.append(len(loader))
                self.batches.append([*map(_rows_of, itertools.islice(loader, steps))])
                self.stats.append(loader.stats())
                states.append(json.dumps(loader.state_dict()))
        assert len(set(states)) == 1, "the ranks' states differ"
        assert len(set(map(len, self.batches))) == 1, "the ranks' steps differ"
        self.state = json.loads(states[0])
        self.steps = len(self.batches[0])
        self.sizes = [len(batch) for batches in self.batches for batch in batches]
        self.rows = [row for batches in self.batches for batch in batches for row in batch]
        self.keys = [key for key, valid, _ in self.rows if valid]
        self.stand_ins = len(self.rows) - len(self.keys)

    def total(self, count):
        return sum(getattr(stats, count) for stats in self.stats)


def keys_of(dataset):
    return sorted(sample.key for sample in dataset)


def _rows_of(batch):
    return list(zip(batch["key"], batch["valid"].tolist(), batch["draw"].tolist(), strict=True))
