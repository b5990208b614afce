"""Train a classifier with Hugging Face's Trainer. Run it again to resume.

torchrun --nproc-per-node 2 examples/with_transformers.py DATA OUTPUT
"""

import sys
from pathlib import Path

import torch
from torch import nn
from transformers import TrainingArguments

import mmload
from mmload.integrations.transformers import Trainer


class Classifier(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Flatten(), nn.Linear(3 * 8 * 8, 1000))

    def forward(self, pixel_values: torch.Tensor, labels: torch.Tensor) -> dict[str, torch.Tensor]:
        return {"loss": nn.functional.cross_entropy(self.layers(pixel_values), labels)}


def main(
    data: str, output: str, epochs: int = 3, save_every: int = 2, accumulation: int = 1
) -> None:
    fields = {"pixel_values": mmload.Image(size=8, normalize=(0.5, 0.5)), "labels": mmload.Label()}
    loader = mmload.Loader(mmload.Dataset(data), fields, batch_size=4, shuffle=True)
    arguments = TrainingArguments(
        output,
        per_device_train_batch_size=loader.batch_size,
        gradient_accumulation_steps=accumulation,
        num_train_epochs=epochs,
        save_steps=save_every,
        save_total_limit=2,
        use_cpu=not torch.cuda.is_available(),
    )
    trainer = Trainer(Classifier(), arguments, train_loader=loader)
    trainer.train(resume_from_checkpoint=any(Path(output).glob("checkpoint-*")))


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:3])
