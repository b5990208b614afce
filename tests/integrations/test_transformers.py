"""The `Trainer` on one rank: its options, and the checkpoints that it refuses."""

import json
from pathlib import Path

import pytest
import torch

import mmload

pytest.importorskip("accelerate")
transformers = pytest.importorskip("transformers")

from mmload.integrations.transformers import Trainer  # noqa: E402

pytestmark = pytest.mark.slow


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(()))
        self.trained = []

    def forward(self, x):
        self.trained += x.tolist()
        return {"loss": self.weight * x.sum()}


def train(folder, resume=False, batching=(), seed=0, **options):
    dataset, fields = mmload.Dataset([{"x": x} for x in range(4)]), {"x": mmload.Value()}
    arguments = transformers.TrainingArguments(
        str(folder), num_train_epochs=2, save_steps=3, use_cpu=True, disable_tqdm=True, **options
    )
    with mmload.Loader(dataset, fields, shuffle=True, seed=seed, **dict(batching)) as loader:
        trainer = Trainer(model := Model(), arguments, train_loader=loader)
        trainer.train(str(folder / "checkpoint-3") if resume else None)
    return model.trained


@pytest.fixture
def whole(tmp_path):
    return train(tmp_path)


def test_resuming_works_when_callbacks_are_restored_too(tmp_path, whole):
    assert train(tmp_path, resume=True, restore_callback_states_from_checkpoint=True) == whole[3:]


def test_resuming_works_in_releases_that_skip_without_a_hook(tmp_path, whole, monkeypatch):
    def as_they_do(_, loader, count):
        return transformers.trainer.skip_first_batches(loader, count)

    skip = transformers.trainer.skip_first_batches
    monkeypatch.delattr(transformers.Trainer, "get_resumed_dataloader", raising=False)
    monkeypatch.setattr(Trainer, "get_resumed_dataloader", as_they_do)
    assert train(tmp_path, resume=True) == whole[3:]
    assert transformers.trainer.skip_first_batches is skip


def test_ignore_data_skip_starts_the_epoch_again(tmp_path, whole):
    assert train(tmp_path, resume=True, ignore_data_skip=True) == whole[:5]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"batching": {"batch_size": 2}}, "'batches_per_epoch': 2"),
        ({"gradient_accumulation_steps": 2}, "'accumulation': 2"),
        ({"seed": 1}, "seed=1"),
    ],
)
def test_a_checkpoint_of_a_different_run_is_refused(tmp_path, whole, change, message):
    with pytest.raises(mmload.StateError, match=message):
        train(tmp_path, resume=True, **change)


def test_a_global_batch_resumes_with_another_accumulation(tmp_path):
    whole = train(tmp_path, batching={"global_batch_size": 2})
    batching = {"global_batch_size": 2, "accumulate": 2}
    assert train(tmp_path, True, batching, gradient_accumulation_steps=2) == whole[6:]
    with pytest.raises(mmload.StateError, match="set accumulate to gradient_accumulation_steps"):
        train(tmp_path, True, batching)


def test_a_global_batch_resumes_on_another_world_size(tmp_path):
    whole = train(tmp_path, batching={"global_batch_size": 2})
    batching = {"global_batch_size": 2, "rank": 1, "world_size": 2}
    assert train(tmp_path, True, batching) == whole[7::2]


def put_in_checkpoint(folder, saved):
    file = folder / "checkpoint-3" / "trainer_state.json"
    state = json.loads(file.read_text())
    del state["stateful_callbacks"]["_MmloadState"]
    state["stateful_callbacks"] |= saved
    file.write_text(json.dumps(state))


def test_a_checkpoint_of_version_1_resumes(tmp_path, whole):
    saved = Path(__file__).with_name("trainer-state-1.json").read_text()
    put_in_checkpoint(tmp_path, json.loads(saved))
    assert train(tmp_path, resume=True) == whole[3:]


@pytest.mark.parametrize("saved", [{}, {"_MmloadState": {"version": 2}}], ids=["none", "later"])
def test_a_checkpoint_without_a_known_state_is_refused(tmp_path, whole, saved):
    put_in_checkpoint(tmp_path, saved)
    with pytest.raises(mmload.StateError, match="ignore_data_skip=True"):
        train(tmp_path, resume=True)


def test_the_loader_must_be_a_loader():
    with pytest.raises(TypeError, match="not list"):
        Trainer(Model(), train_loader=[])
