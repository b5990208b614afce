"""One set of programs runs under torch's `DataLoader` and under ours, and must see the same."""

import functools
import itertools
import multiprocessing
import random
import warnings

import numpy as np
import pytest
import torch
from torch.utils import data
from torch.utils.data import get_worker_info
from torch.utils.data.datapipes.iter import IterableWrapper

import mmload
from tests.drop_in.datasets import NUMBERS, Generated, Lambda, draws, own_share, seeded

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:.*nested")


class SetUp(Lambda):
    """Is set up by one of its own methods, and counts what each worker has loaded."""

    def __init__(self):
        self.length, self.worker, self.loaded = 6, -1, 0

    def set_up(self, worker):
        self.worker = worker

    def __getitem__(self, index):
        self.loaded += 1
        return self.worker, self.loaded


class Counted(Lambda):
    def __init__(self):
        self.length, self.epoch = 6, multiprocessing.get_context("fork").Value("i", 7)

    def __getitem__(self, index):
        info = get_worker_info()
        seeds = info.seed, torch.initial_seed()
        return self.epoch.value, info.id, info.num_workers, info.dataset is self, seeds


class Overlong(Generated):
    def __len__(self):
        return 2


class EagerSampler:
    def __iter__(self):
        return iter(torch.randperm(23).tolist())


def seed_worker(worker):
    """The recipe in torch's notes on reproducibility."""
    np.random.seed(seed := torch.initial_seed() % 2**32)
    random.seed(seed)


def lightnings(worker):
    from lightning.fabric.utilities.seed import pl_worker_init_function

    pl_worker_init_function(worker, rank=0)


def shared_shuffle():
    info = get_worker_info()
    for _ in range(2):
        order = np.random.default_rng(torch.initial_seed() - info.id).permutation(8)
        yield from order[info.id :: info.num_workers].tolist()


def own_stream():
    torch.manual_seed(get_worker_info().id)
    return (torch.rand(()) for _ in range(6))


def rewound(index):
    torch.manual_seed(index)
    state, first = torch.get_rng_state(), torch.rand(())
    torch.set_rng_state(state)
    with torch.random.fork_rng(devices=[]):
        second = torch.rand(())
    return first, second, torch.nn.functional.dropout(torch.ones(9))


def odd_tensors(index):
    whole = torch.arange(40_000 * (index % 2) + 6.0)
    nested = torch.nested.nested_tensor([whole[:2], whole[:3]])
    return [whole[1::2], whole[:0], whole.bfloat16()[-3:], whole[:4].to_sparse(), nested]


def set_up(by, **options):
    return {"dataset": (dataset := SetUp()), "worker_init_fn": by(dataset), **options}


def pipe(**options):
    numbers = IterableWrapper(range(12)).shuffle().sharding_filter()
    for _ in range(10):
        numbers = numbers.map(abs)
    return {"dataset": numbers, **options}


def noise(init, **options):
    return {"dataset": Lambda(lambda _: torch.rand(())), "worker_init_fn": init, **options}


TWICE = {"epochs": 2}
PERSISTENT = {"persistent_workers": True, **TWICE}
SAMPLERS = {
    "unbatched": lambda: {"batch_size": None},
    "shuffle": lambda: {"shuffle": True, "drop_last": True, **TWICE},
    "generator": lambda: {"shuffle": True, "generator": seeded(), **TWICE},
    "weights": lambda: {"sampler": data.WeightedRandomSampler([1] * 23, 12), **TWICE},
    "ranks": lambda: {"sampler": data.DistributedSampler(NUMBERS, 2, 1)},
    "batch sampler": lambda: {"batch_size": 1, "batch_sampler": [[3, 1], [2]], "collate_fn": len},
}
ANYWHERE = {
    "eager sampler": lambda: {"batch_size": None, "sampler": EagerSampler()},
    "overlong": lambda: {"dataset": Overlong(own_share), "batch_size": 5, "drop_last": True},
    "bad samples": lambda: {"dataset": Lambda(lambda index: 1 / (index % 7)), "shuffle": True},
    "bad item": lambda: {"dataset": Generated(lambda: map((1).__truediv__, own_share()))},
    "pipe": pipe,
    "odd tensors": lambda: {"dataset": Lambda(odd_tensors, 2), "batch_size": None},
}
ON_WORKERS = {
    "rewound": lambda: {"dataset": Lambda(rewound)},
    "persistent pipe": lambda: pipe(**PERSISTENT),
    "fixed seed": lambda: noise(lambda worker: torch.manual_seed(42 + worker)),
    "own seed": lambda: noise(lambda _: torch.manual_seed(get_worker_info().seed), **PERSISTENT),
    "shared shuffle": lambda: {"dataset": Generated(shared_shuffle)},
    "seeded stream": lambda: {"dataset": Generated(own_stream)},
    "method": lambda: set_up(lambda dataset: dataset.set_up, shuffle=True, **PERSISTENT),
    "partial": lambda: set_up(lambda own: functools.partial(lambda n, _: own.set_up(n), _=0)),
    "mp.Value and worker info": lambda: {"dataset": Counted(), "batch_size": 1},
}
IN_PROCESSES = {
    "collate": lambda: {"collate_fn": lambda _: (get_worker_info().id, draws(0)[1:])},
    "seed_worker": lambda: {
        "dataset": Lambda(lambda index: draws(index)[1:]),
        "worker_init_fn": seed_worker,
        **TWICE,
    },
    "lightning": lambda: {"dataset": Lambda(draws), "worker_init_fn": lightnings},
}
CASES = SAMPLERS | ANYWHERE | ON_WORKERS | IN_PROCESSES


def plain(value):
    if isinstance(value, torch.Tensor):
        return str(value.dtype), value.layout, [part.to_dense().tolist() for part in parts(value)]
    return [plain(each) for each in value] if isinstance(value, list | tuple) else value


def parts(tensor):
    return tensor.unbind() if tensor.is_nested else [tensor]


def observed(make_loader, case, **options):
    """Return all that a training loop sees, if it goes on after exceptions."""
    torch.manual_seed(0)
    options |= {"dataset": NUMBERS, "batch_size": 4} | CASES[case]()
    epochs, loader, seen = options.pop("epochs", 1), make_loader(**options), []
    for _ in range(epochs):
        steps = [functools.partial(len, loader), functools.partial(len, batches := iter(loader))]
        with warnings.catch_warnings(record=True, action="always") as warned:
            for step in itertools.chain(steps, itertools.repeat(batches.__next__)):
                try:
                    seen.append(plain(step()))
                except StopIteration:
                    break
                except (TypeError, ZeroDivisionError) as error:
                    seen.append(type(error))
        seen.append(sum("Length of IterableDataset" in str(each.message) for each in warned))
        seen.append(torch.rand(()).item())
    return seen


@pytest.mark.parametrize("case", ANYWHERE | ON_WORKERS | IN_PROCESSES)
def test_on_two_workers(case, caplog):
    if case == "lightning":
        pytest.importorskip("lightning")
    expected = observed(data.DataLoader[int], case, num_workers=2, multiprocessing_context="fork")
    for processes in ["auto"] if case in IN_PROCESSES else ["auto", 0]:
        found = observed(mmload.DataLoader[int], case, num_workers=2, processes=processes)
        assert found == expected, f"{processes=}"
    assert not caplog.messages


@pytest.mark.parametrize("case", SAMPLERS | ANYWHERE)
def test_in_the_caller(case):
    assert observed(mmload.DataLoader, case, num_workers=0) == observed(data.DataLoader, case)


@pytest.mark.parametrize("case", [*SAMPLERS, "eager sampler", "overlong"])
def test_with_default_arguments(case):
    assert observed(mmload.DataLoader, case) == observed(data.DataLoader, case)


def test_an_iterable_that_counts_its_epochs_goes_on_counting():
    class Counting(data.IterableDataset):
        epoch = 0

        def __iter__(self):
            self.epoch += 1
            yield self.epoch

    for loader in (data.DataLoader(Counting()), mmload.DataLoader(Counting())):
        assert [batch.item() for _ in range(3) for batch in loader] == [1, 2, 3]
