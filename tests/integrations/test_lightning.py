"""Lightning on one rank: validation, and checkpoints on either side of it."""

import pytest
import torch

import mmload

lightning = pytest.importorskip("lightning")
pytestmark = pytest.mark.filterwarnings("ignore:::lightning")


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(()))
        self.trained, self.validated = [], []

    def training_step(self, batch):
        self.trained.append(batch["x"].item())
        return self.weight * batch["x"].sum()

    def validation_step(self, batch):
        self.validated.append(batch["x"].item())

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.01)


def fit(folder, limit, resume=None, **saving):
    dataset, fields = mmload.Dataset([{"x": x} for x in range(4)]), {"x": mmload.Value()}
    saver = lightning.pytorch.callbacks.ModelCheckpoint(folder, "{step}", save_top_k=-1, **saving)
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    trainer = lightning.Trainer(accelerator="cpu", callbacks=[saver], **quiet, **limit)
    with (
        mmload.Loader(dataset, fields, shuffle=True) as training,
        mmload.Loader(dataset, fields) as validation,
    ):
        trainer.fit(model := Model(), training, validation, ckpt_path=resume)
    return model


def test_validation_is_whole_after_the_sanity_check_broke_off(tmp_path):
    assert fit(tmp_path, {"max_epochs": 2}).validated == [0, 1] + [0, 1, 2, 3] * 2


@pytest.mark.parametrize(
    ("limit", "saving", "step"),
    [
        ({"max_epochs": 3}, {"save_on_train_epoch_end": True}, 4),
        ({"max_epochs": 3}, {"save_on_train_epoch_end": False}, 4),
        ({"max_steps": 12}, {"every_n_train_steps": 2}, 4),
        ({"max_steps": 12}, {"every_n_train_steps": 2}, 6),
    ],
)
def test_a_resumed_run_gets_the_remaining_batches(tmp_path, limit, saving, step):
    whole = fit(tmp_path, limit, **saving)
    resumed = fit(tmp_path, limit, tmp_path / f"step={step}.ckpt", **saving)
    assert resumed.trained == whole.trained[step:]
