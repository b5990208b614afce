"""`Text` with a tokenizer."""

import pickle

import cloudpickle
import pytest
import tokenizers
import torch
import transformers

import mmload
from tests.making import load_all

WORDS = ["[UNK]", "[CLS]", "[SEP]", "[PAD]", "a", "b", "c"]
CLS, SEP, PAD, A, B, C = range(1, 7)


def bare():
    vocabulary = {word: number for number, word in enumerate(WORDS)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "[UNK]"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.post_processor = tokenizers.processors.BertProcessing(("[SEP]", SEP), ("[CLS]", CLS))
    return tokenizer


def fast(**options):
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=bare(), pad_token="[PAD]", **options
    )


def letters(text):
    return [ord(letter) - 96 for letter in text]


def tokens(texts, field=None, **options):
    batch = load_all([{"t": text} for text in texts], {"t": field or mmload.Text(**options)})
    assert batch["t"].dtype == batch["t_lengths"].dtype == torch.int64
    return batch["t"].tolist(), batch["t_lengths"].tolist()


both = pytest.mark.parametrize("make", [bare, fast])


@both
def test_ids_are_padded_with_the_tokenizers_own_id(make):
    expected = [[CLS, A, B, SEP], [CLS, SEP, PAD, PAD]], [4, 2]
    assert tokens(["a b", ""], tokenizer=make()) == expected


@both
def test_special_tokens_survive_truncation(make):
    assert tokens(["a b c a"], tokenizer=make(), max_length=4) == ([[CLS, A, B, SEP]], [4])


@both
def test_the_field_survives_cloudpickle(make):
    field = pickle.loads(cloudpickle.dumps(mmload.Text(tokenizer=make(), pad_to=4)))
    assert tokens(["a b c", "c"], field) == ([[CLS, A, B, SEP], [CLS, C, SEP, PAD]], [4, 3])


@both
def test_the_users_tokenizer_is_not_changed(make):
    tokenizer = make()
    backend = getattr(tokenizer, "backend_tokenizer", tokenizer)
    backend.enable_padding(length=9)
    before = backend.to_str()
    assert tokens(["a b c"], tokenizer=tokenizer, max_length=4)[1] == [4]
    assert backend.to_str() == before


def test_threads_and_the_loop_may_all_use_one_tokenizer():
    tokenizer, text = fast(), "a b c " * 50
    fields = {str(n): mmload.Text("t", tokenizer=tokenizer, max_length=n) for n in (5, 9)}
    dataset = mmload.Dataset([{"t": text}] * 200)
    with mmload.Loader(dataset, fields, batch_size=8, threads=4) as loader:
        for batch in loader:
            assert len(tokenizer([text] * 4, truncation=True, max_length=7).input_ids[0]) == 7
            assert batch["5"][:, 4].tolist() == batch["9"][:, 8].tolist() == [SEP] * 8


def test_the_tokenizers_own_side_is_the_default():
    ids, _ = tokens(["a", ""], tokenizer=fast(padding_side="left"))
    assert ids[1] == [PAD, CLS, SEP]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ([[1, 2, 3], [0, 0, 0]], [3, 0])),
        ({"max_length": 2, "pad_value": -100}, ([[1, 2], [-100, -100]], [2, 0])),
        ({"pad_to": 4, "pad_side": "left"}, ([[0, 1, 2, 3], [0, 0, 0, 0]], [3, 0])),
        ({"pad_to": 2}, ([[1, 2], [0, 0]], [2, 0])),
    ],
)
def test_any_function_serves(options, expected):
    assert tokens(["abc", ""], tokenizer=letters, **options) == expected


def test_a_function_may_return_what_hugging_face_does():
    tokenizer = fast()
    ids, _ = tokens(["a"], tokenizer=lambda text: tokenizer(text, return_tensors="pt"))
    assert ids == [[CLS, A, SEP]]


def test_a_missing_text_is_all_padding():
    assert tokens(["a", None], tokenizer=letters, optional=True, pad_value=9) == (
        [[1], [9]],
        [1, 0],
    )


def test_the_transform_gets_the_string():
    assert tokens(["AB"], tokenizer=letters, transform=str.lower)[0] == [[1, 2]]


def test_the_loaders_transform_gets_the_ids():
    fields = {"t": mmload.Text(tokenizer=letters)}
    batch = load_all([{"t": "abc"}], fields, transform=lambda row, rng: {"t": row["t"][1:]})
    assert (batch["t"].tolist(), batch["t_lengths"].tolist()) == ([[2, 3]], [2])


def test_many_texts_give_a_list_of_ids():
    batch = load_all([{"t": ["a", "bc"]}], {"t": mmload.Text(tokenizer=letters, many=True)})
    assert [ids.tolist() for ids in batch["t"][0]] == [[1], [2, 3]]


def test_the_tokenizers_exception_is_not_skipped_or_wrapped():
    with pytest.raises(KeyError, match="cat"):
        load_all([{"t": "cat"}], {"t": mmload.Text(tokenizer={}.__getitem__)}, on_error="skip")


def test_a_function_that_gives_no_ids_is_named():
    with pytest.raises(TypeError, match=r"whole numbers, not \['a'\]"):
        tokens(["a"], tokenizer=str.split)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_length": 5}, "need a tokenizer"),
        ({"tokenizer": "bert-base-uncased"}, "from_pretrained"),
        ({"tokenizer": letters, "max_length": 5, "pad_to": 4}, "at most pad_to"),
        ({"tokenizer": letters, "pad_side": "top"}, "pad_side"),
        ({"tokenizer": bare(), "max_length": 2}, "no room"),
    ],
)
def test_options_are_checked_at_construction(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mmload.Text(**options)
