"""A transform on threads gives what it would give alone: its randomness, and its tokenizer."""

import random
import re
import threading

import numpy as np
import pytest
import torch
from torch import get_rng_state, manual_seed, set_rng_state
from torch.nn import functional, init

import mmload
from tests.fields.test_tokens import bare, fast, transformers


def results(numbers, function, count=8, **options):
    loader = numbers(count, transform=lambda _: function(), collate=list, batch_size=4, **options)
    return [each for batch in loader for each in batch]


def by_seed():
    seed = torch.randint(2**31, ()).item()
    return [(manual_seed(seed), torch.rand(()).item())[1] for _ in range(2)]


def by_state():
    state = get_rng_state()
    return [(set_rng_state(state), torch.rand(()).item())[1] for _ in range(2)]


def by_fork():
    with torch.random.fork_rng(devices=[]):
        first = torch.rand(()).item()
    return [first, torch.rand(()).item()]


def by_new_seed():
    seed = torch.seed()
    first = torch.rand(()).item()
    assert torch.initial_seed() == seed
    return [first, torch.rand((), generator=torch.manual_seed(seed)).item()]


@pytest.mark.parametrize("pair", [by_seed, by_state, by_fork, by_new_seed])
def test_a_rewound_generator_repeats_itself_and_is_not_the_loops(numbers, threads, pair):
    before = torch.get_rng_state()
    images, masks = zip(*results(numbers, pair, threads=threads), strict=True)
    assert images == masks
    assert len(set(images)) > 4
    assert torch.equal(torch.get_rng_state(), before)


def test_the_loop_seeds_its_own_generator_as_ever(numbers):
    results(numbers, by_seed)
    assert torch.manual_seed(seed=5) is torch.default_generator
    assert torch.initial_seed() == torch.default_generator.initial_seed() == 5


DRAWS = {
    "dropout": lambda ones: functional.dropout(ones),
    "Dropout1d": lambda ones: torch.nn.Dropout1d(inplace=True)(ones.view(-1, 1)),
    "alpha_dropout": lambda ones: functional.alpha_dropout(ones, training=True),
    "native_dropout": lambda ones: torch.native_dropout(ones, 0.25, True)[0],
    "inference_mode": torch.inference_mode()(functional.dropout),
    "rrelu": lambda ones: functional.rrelu(-ones, training=True),
    "gumbel_softmax": lambda ones: functional.gumbel_softmax(ones),
    "fractional": lambda ones: functional.fractional_max_pool2d(
        ones.flatten().cumsum(0).view(1, 8, 8), 2, 5
    ),
    "svd_lowrank": lambda ones: torch.svd_lowrank(ones.triu(), 2, 0)[1],
    "uniform_": init.uniform_,
    "kaiming_uniform_": init.kaiming_uniform_,
    "trunc_normal_": init.trunc_normal_,
    "randn_like": torch.randn_like,
    "default_generator": lambda ones: ones.normal_(generator=torch.default_generator),
}


@pytest.mark.parametrize("name", DRAWS)
def test_functions_that_draw_inside_are_repeatable(numbers, name):
    def draw():
        return str(DRAWS[name](torch.ones(8, 8)).tolist())

    before = torch.get_rng_state()
    assert (drawn := results(numbers, draw, threads=0)) == results(numbers, draw, threads=3)
    assert len(set(drawn)) > 1
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize(
    ("draw", "named"),
    [
        (lambda: random.random(), "`random`"),
        (lambda: torch.rand(()) < 0.3 and random.choice("ab"), "`random`"),
        (lambda: np.random.rand(), "`np.random`"),
    ],
)
def test_a_generator_that_cannot_be_seeded_is_warned_of_once(numbers, threads, draw, named, caplog):
    results(numbers, draw, 40, threads=threads)
    (warning,) = caplog.messages
    assert named in warning and "rng" in warning


def test_another_threads_draws_are_not_blamed_on_a_transform(numbers, caplog):
    def draw():
        (other := threading.Thread(target=lambda: (random.random(), np.random.rand()))).start()
        other.join()
        return np.random.default_rng(0).random() + random.Random(0).random()

    results(numbers, draw)
    assert not caplog.messages


@pytest.mark.parametrize("through", ["Loader", "DataLoader"])
def test_threads_keep_to_their_own_settings_of_one_tokenizer(numbers, through):
    tokenizer = fast()
    configure = tokenizer.set_truncation_and_padding

    def configure_and_pause(**settings):
        configure(**settings)
        threading.Event().wait(0.001)  # Lets another thread in.

    def lengths(_=None):
        calls = (tokenizer("a " * 9, truncation=True, max_length=most) for most in (4, 7))
        return [len(each["input_ids"]) for each in calls]

    tokenizer.set_truncation_and_padding = configure_and_pause
    if through == "Loader":
        found = results(numbers, lengths, 24, threads=3)
    else:
        found = mmload.DataLoader(range(24), None, num_workers=3, processes=0, collate_fn=lengths)
    assert list(found) == [[4, 7]] * 24


def test_a_tokenizer_of_the_users_own_works_as_ever(numbers):
    class Letters(transformers.PreTrainedTokenizer):
        vocab_size = 1

        def __init__(self):
            self._tokenizer = re.compile("a")
            super().__init__()

        def get_vocab(self):
            return {"a": 0}

        def _tokenize(self, text):
            return self._tokenizer.findall(text)

        def _convert_token_to_id(self, token):
            return 0

    tokenizer = Letters()
    assert results(numbers, lambda: len(tokenizer("aba")["input_ids"]), 2) == [2, 2]


def test_a_bare_tokenizer_that_threads_set_is_warned_of_once(numbers, caplog):
    tokenizer, together = bare(), threading.Barrier(2)

    def cut():
        with lock:
            tokenizer.enable_truncation(4)
        return together.wait()

    lock = threading.Lock()
    results(numbers, cut, threads=2)
    (warning,) = caplog.messages
    assert "tokenizers.Tokenizer" in warning and "deepcopy" in warning
