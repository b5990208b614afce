import contextlib
import io
import re

import pytest
import torch
import toy_data

import mmload
from tests.examples.reports import losses

pytestmark = pytest.mark.download


@pytest.fixture(scope="module")
def example():
    pytest.importorskip("transformers")
    return pytest.importorskip("finetune_whisper")


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return tmp_path_factory.mktemp("whisper")


@pytest.fixture(scope="module")
def output(example, saved):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        example.main(output=saved)
    return printed.getvalue()


@pytest.fixture(scope="module")
def model(example, saved, output):
    return example.WhisperForConditionalGeneration.from_pretrained(saved).requires_grad_(False)


def test_the_loss_falls(output):
    assert losses(output)[-1] < losses(output)[0] / 2


def test_buckets_leave_little_padding(output):
    assert max(map(int, re.findall(r"(\d+)% padding", output))) < 15


def test_the_tuned_model_listens(example, saved, model, tmp_path):
    dataset = mmload.Dataset(toy_data.whistled_manifest(tmp_path))
    processor = example.WhisperProcessor.from_pretrained(saved)
    with example.batches(dataset, processor, 15, "cpu") as loader:
        batch = next(iter(loader))
    own, others = (example.loss_on(model, batch["mel"].roll(n, 0), batch["text"]) for n in (0, 1))
    assert own < others / 2


def test_on_thirty_seconds_the_short_encoder_is_whispers_own(example, model):
    mel = torch.rand(1, 80, 3000, generator=torch.Generator().manual_seed(0))
    encoder = model.get_encoder()
    torch.testing.assert_close(example.encode(encoder, mel), encoder(mel).last_hidden_state)
