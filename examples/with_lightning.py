"""Train a classifier with Lightning. Run it again to resume.

torchrun --nproc-per-node 2 examples/with_lightning.py DATA OUTPUT
"""

import os
import sys
from pathlib import Path

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from torch import nn

import mmload


class Classifier(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Flatten(), nn.Linear(3 * 8 * 8, 1000))

    def training_step(self, batch: dict[str, torch.Tensor]) -> torch.Tensor:
        return nn.functional.cross_entropy(self.layers(batch["image"]), batch["label"])

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=0.01)


def main(data: str, output: str, epochs: int = 3, save_every: int = 2) -> None:
    fields = {"image": mmload.Image(size=8, normalize=(0.5, 0.5)), "label": mmload.Label()}
    loader = mmload.Loader(mmload.Dataset(data), fields, batch_size=4, shuffle=True)
    saver = ModelCheckpoint(
        output, "latest", every_n_train_steps=save_every, enable_version_counter=False
    )
    trainer = lightning.Trainer(
        devices=int(os.environ.get("LOCAL_WORLD_SIZE", 1)),
        max_epochs=epochs,
        callbacks=[saver],
        logger=False,
    )
    checkpoint = Path(output, "latest.ckpt")
    trainer.fit(Classifier(), loader, ckpt_path=checkpoint if checkpoint.exists() else None)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:3])
