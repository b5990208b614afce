import random

import pytest

import mmload
from tests.ranks import remote, rows, write_shards


@pytest.fixture(params=range(3))
def rng(request):
    return random.Random(request.param)


@pytest.fixture(params=["local", "remote", "mix"])
def any_data(request, rng, tmp_path):
    """Yields datasets of one kind, from fewer samples than ranks to several windows a rank."""

    def shards(count, prefix, bad):
        cuts = sorted(rng.randint(0, count) for _ in range(2))
        sizes = [cuts[0], 0, cuts[1] - cuts[0], count - cuts[1]]
        return remote(write_shards(tmp_path / f"{prefix}{count}", sizes, prefix, bad))

    def make(count, bad):
        if request.param == "local":
            return rows(count, bad=bad)
        if request.param == "remote":
            return shards(count, "", bad)
        inner = mmload.mix([rows(2, "b"), rows(count, "c", bad)])
        return mmload.mix([shards(count, "a", bad), inner])

    def each(bad=()):
        return (
            make(count, bad)
            for count in (rng.randint(1, 3), rng.randint(4, 20), rng.randint(30, 60))
        )

    return each
