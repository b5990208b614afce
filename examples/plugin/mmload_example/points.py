"""Point clouds from XYZ files: a line for each point, with x, y, z and any further columns."""

import numpy as np

import mmload


def decode_xyz(data: bytes, request: mmload.Request) -> np.ndarray:
    """Return `float32 (N, columns)`. The option `columns` is 3 unless given."""
    if not (lines := bytes(data).strip().splitlines()):
        raise ValueError("it has no points")
    columns = range(request.options.get("columns", 3))
    return np.loadtxt(lines, np.float32, usecols=columns, ndmin=2)


def pad(clouds: list) -> dict:
    """Collate clouds of any sizes: `values (B, N, columns)`, and a `mask (B, N)` of real points."""
    import torch  # Not at the top: every installed plugin is imported, used or not.

    values = torch.nn.utils.rnn.pad_sequence(clouds, batch_first=True)
    counts = torch.tensor([len(cloud) for cloud in clouds])
    return {"values": values, "mask": torch.arange(values.shape[1]) < counts[:, None]}


XYZ = mmload.Decoder(name="xyz", modality="points", extensions=["xyz"], decode=decode_xyz)


@mmload.hookimpl
def mmload_decoders() -> list[mmload.Decoder]:
    return [XYZ]
