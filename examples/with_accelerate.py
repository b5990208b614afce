"""Train a classifier with Accelerate. Run it again to resume.

torchrun --nproc-per-node 2 examples/with_accelerate.py DATA OUTPUT
"""

import sys
from pathlib import Path

import torch
from accelerate import Accelerator
from torch import nn

import mmload


def main(data: str, output: str, epochs: int = 3, save_every: int = 2) -> None:
    fields = {"image": mmload.Image(size=8, normalize=(0.5, 0.5)), "label": mmload.Label()}
    loader = mmload.Loader(mmload.Dataset(data), fields, batch_size=4, shuffle=True)
    model = nn.Sequential(nn.Flatten(), nn.Linear(3 * 8 * 8, 1000))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)

    accelerator = Accelerator(cpu=not torch.cuda.is_available())
    model, optimizer, loader = accelerator.prepare(model, optimizer, loader)
    accelerator.register_for_checkpointing(loader)
    checkpoint = Path(output, "latest")
    if checkpoint.exists():
        accelerator.load_state(checkpoint)

    while loader.epoch < epochs:
        for step, batch in enumerate(loader, start=1):
            image, label = (batch[name].to(accelerator.device) for name in fields)
            accelerator.backward(nn.functional.cross_entropy(model(image), label))
            optimizer.step()
            optimizer.zero_grad()
            if step % save_every == 0:
                accelerator.save_state(checkpoint)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:3])
