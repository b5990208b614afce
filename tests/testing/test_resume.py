"""`check_resume` passes exact loaders, and says where others differ."""

import dataclasses
import itertools

import pytest
import torch

from mmload.testing import check_resume
from tests.ranks import loader_of, rows


@dataclasses.dataclass
class Batch:
    values: object


class Plain:
    def __init__(self, values):
        self.values = values


@pytest.mark.parametrize("wrap", [Batch, Plain, lambda values: (values, None, float("nan"))])
def test_batches_of_any_kind_are_compared(wrap):
    def check(value):
        def collate(samples):
            return wrap(torch.tensor([value(), float("nan")]))

        check_resume(lambda: loader_of(rows(3), collate=collate))

    check(lambda: 1.0)
    with pytest.raises(AssertionError, match=r"tensor|array"):
        check(itertools.count().__next__)


def test_a_transform_with_state_of_its_own_is_caught():
    def make_loader():
        calls = itertools.count()
        return loader_of(rows(4), transform=lambda sample, rng: {"call": next(calls)})

    with pytest.raises(AssertionError, match=r"after 1 of 4 batches, epoch 0 .*\[0\]\['call'\]"):
        check_resume(make_loader)


def test_a_replay_is_caught():
    def make_loader():
        loader = loader_of(rows(4))
        loader.load_state_dict = lambda state: None
        return loader

    with pytest.raises(AssertionError, match="length 3, not 2"):
        check_resume(make_loader, steps=[2])
