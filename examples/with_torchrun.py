"""Train a classifier in plain PyTorch. Run it again, on any number of ranks, to resume.

torchrun --nproc-per-node 2 examples/with_torchrun.py DATA OUTPUT
"""

import os
import sys
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn

import mmload


def main(data: str, output: str, epochs: int = 3, save_every: int = 2) -> None:
    fields = {
        "image": mmload.Image(size=8, normalize=(0.5, 0.5)),
        "label": mmload.Label(),
        "valid": mmload.Valid(),
    }
    loader = mmload.Loader(
        mmload.Dataset(data), fields, batch_size=4, shuffle=True, on_error="skip"
    )
    on_gpu = torch.cuda.is_available()
    device = torch.device(f"cuda:{os.environ['LOCAL_RANK']}" if on_gpu else "cpu")
    dist.init_process_group("nccl" if on_gpu else "gloo")
    model = nn.Sequential(nn.Flatten(), nn.Linear(3 * 8 * 8, 1000)).to(device)
    model = nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)

    parts = {"model": model, "optimizer": optimizer, "loader": loader}
    checkpoint = Path(output, "latest.pt")
    if checkpoint.exists():
        for name, state in torch.load(checkpoint, map_location="cpu").items():
            parts[name].load_state_dict(state)

    while loader.epoch < epochs:
        for step, batch in enumerate(loader, start=1):
            image, label, valid = (batch[name].to(device) for name in fields)
            losses = nn.functional.cross_entropy(model(image), label, reduction="none")
            (losses * valid).mean().backward()
            optimizer.step()
            optimizer.zero_grad()
            if step % save_every == 0 and dist.get_rank() == 0:
                save({name: part.state_dict() for name, part in parts.items()}, checkpoint)
    dist.destroy_process_group()


def save(states: dict[str, object], path: Path) -> None:
    """Replace the checkpoint in one move, so that a kill leaves a whole one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    torch.save(states, draft := path.with_suffix(".draft"))
    draft.replace(path)


if __name__ == "__main__":
    main(*sys.argv[1:3])
