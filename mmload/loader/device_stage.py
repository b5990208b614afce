"""The last stage: takes a batch to the device, and does there what is best done there."""

import dataclasses
from collections.abc import Callable
from typing import Any

from mmload.batch.job import Delivery
from mmload.batch.spec import BatchSpec
from mmload.device.transfer import Transfer
from mmload.errors import SampleError
from mmload.fields import on_device
from mmload.fields.image.field import Image
from mmload.order.plan import Step


class DeviceStage:
    """Splits a recipe between the host and a device. Any thread may call `finish`.

    Attributes:
        recipe: The host's part.
        careful_recipe: The same, with every picture decoded on the host.
        decodes, could_decode: Whether the device decodes pictures, or else could be asked to.
    """

    def __init__(self, recipe: BatchSpec, *, on_cuda: bool) -> None:
        self.recipe = self.careful_recipe = recipe
        self.decodes = any(map(on_device.decodes_on_gpu, recipe.fields.values()))
        has_images = any(isinstance(field, Image) for field in recipe.fields.values())
        self.could_decode = on_cuda and has_images and not self.decodes
        self._finishers: dict[str, on_device.Finisher] = {}
        self._batch_transform = None
        if self.decodes and not on_cuda:
            raise ValueError('Image(decode="cuda") needs a loader with device="cuda".')
        if self.decodes and (recipe.transform or recipe.collate):
            raise ValueError(
                'With Image(decode="cuda"), pictures exist only once they are a batch, so '
                "transform= and collate= cannot see them. Use the field's transform, or "
                "batch_transform."
            )
        # The user's code on the host must see values that are finished.
        sees_values = recipe.transform or recipe.collate or recipe.batch_transform
        if not on_cuda or (sees_values and not self.decodes):
            return
        splits = {
            name: on_device.split(field, recipe.registry) for name, field in recipe.fields.items()
        }
        self._finishers = {name: split.finisher for name, split in splits.items() if split.finisher}
        self._batch_transform = recipe.batch_transform
        host = {name: split.host for name, split in splits.items()}
        careful = {name: split.careful for name, split in splits.items()}
        self.recipe = dataclasses.replace(recipe, fields=host, batch_transform=None)
        self.careful_recipe = dataclasses.replace(self.recipe, fields=careful)

    def finish(
        self, transfer: Transfer, remake: Callable[[Step], Delivery], delivery: Delivery
    ) -> Delivery:
        """`remake` makes a step's batch by the `careful_recipe`."""
        try:
            return self._sent(transfer, delivery)
        except SampleError:
            if not self.decodes:
                raise
        # A picture turned out bad only on the GPU. The host knows which, and what `on_error` asks.
        return self._sent(transfer, remake(delivery.step))

    def _sent(self, transfer: Transfer, delivery: Delivery) -> Delivery:
        def finish(batch: Any) -> Any:
            for name, finisher in self._finishers.items():
                batch[name] = finisher(batch[name], batch.get(f"{name}_present"), transfer.device)
            if self._batch_transform:
                batch = self._batch_transform(batch, delivery.step.seed)
            return batch

        return delivery._replace(batch=transfer.send(delivery.batch, finish))
