"""Makes a batch out of a partial one whose rows are decoded."""

from typing import Any

import torch

from mmload.batch.job import PartialBatch
from mmload.batch.spec import BatchSpec
from mmload.device.nested import map_leaves
from mmload.errors import listed
from mmload.fields.tensors import NDArray, stack
from mmload.order.seeds import derive


def collate(recipe: BatchSpec, partial: PartialBatch, kept: list[int]) -> Any:
    """Return the batch of the rows with these numbers."""
    samples = [partial.rows[number].values for number in kept]
    try:
        if recipe.collate:
            batch = recipe.collate(samples, derive(partial.step.seed, 0))
        else:
            stacks = partial.stacks()
            if len(kept) < len(partial.rows):
                stacks = {name: rows[kept] for name, rows in stacks.items()}
            batch = _columns(recipe, samples, stacks)
        if recipe.batch_transform:
            batch = recipe.batch_transform(batch, partial.step.seed)
        return map_leaves(_as_array, batch) if recipe.output == "numpy" else batch
    except Exception as error:
        error.add_note(f"While batching samples {listed(partial.rows[n].key for n in kept)}.")
        raise


def _columns(
    recipe: BatchSpec, samples: list[dict[str, Any]], stacks: dict[str, NDArray]
) -> dict[str, Any]:
    batch: dict[str, Any] = {}
    for name in dict.fromkeys(name for sample in samples for name in sample):
        values = [sample.get(name) for sample in samples]
        if field := recipe.fields.get(name):
            batch |= field._columns(name, values, stacks.get(name))
        else:  # The loader's transform added it.
            batch[name] = stack(values)
    return batch


def _as_array(value: Any) -> Any:
    return value.numpy(force=True) if isinstance(value, torch.Tensor) else value
