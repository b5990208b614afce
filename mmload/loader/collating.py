"""Makes a batch out of a frame whose rows are decoded."""

from typing import Any

import torch

from mmload.device.nested import map_leaves
from mmload.errors import listed
from mmload.fields.stacking import NDArray, stack
from mmload.loader.recipe import Recipe
from mmload.loader.work import Frame
from mmload.order.seeds import derive


def collate(recipe: Recipe, frame: Frame, kept: list[int]) -> Any:
    """Return the batch of the rows with these numbers."""
    samples = [frame.rows[number].values for number in kept]
    try:
        if recipe.collate:
            batch = recipe.collate(samples, derive(frame.step.seed, 0))
        else:
            stacks = frame.stacks()
            if len(kept) < len(frame.rows):
                stacks = {name: rows[kept] for name, rows in stacks.items()}
            batch = _columns(recipe, samples, stacks)
        if recipe.batch_transform:
            batch = recipe.batch_transform(batch, frame.step.seed)
        return map_leaves(_as_array, batch) if recipe.output == "numpy" else batch
    except Exception as error:
        error.add_note(f"While batching samples {listed(frame.rows[n].key for n in kept)}.")
        raise


def _columns(
    recipe: Recipe, samples: list[dict[str, Any]], stacks: dict[str, NDArray]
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
