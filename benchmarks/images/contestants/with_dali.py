"""NVIDIA DALI with every operator on the CPU, and a decoder that decodes only the crop."""

from collections.abc import Iterable, Iterator

import torch
from nvidia.dali import Pipeline, fn, types
from nvidia.dali.plugin.pytorch import DALIGenericIterator

from benchmarks.harness import cores
from benchmarks.images.workload import RATIO, SCALE, SIZE, Batch, ImageWorkload


def epochs(workload: ImageWorkload) -> Iterator[Iterable[Batch]]:
    """Yield epochs from the class folders, channels-last in memory."""
    # The iterator's small tensor operations must not start a team of spinning OpenMP threads.
    torch.set_num_threads(1)
    pipeline = Pipeline(batch_size=workload.batch_size, num_threads=cores(), device_id=None)
    with pipeline:
        jpegs, labels = fn.readers.file(
            file_root=str(workload.folder), shuffle_after_epoch=True, name="reader"
        )
        crops = fn.decoders.image_random_crop(
            jpegs, device="cpu", random_area=SCALE, random_aspect_ratio=RATIO
        )
        images = fn.resize_crop_mirror(
            crops,
            size=(SIZE, SIZE),
            mirror=fn.random.coin_flip(),
            interp_type=types.INTERP_LINEAR,
            antialias=True,
        )
        pipeline.set_outputs(images, labels)

    loader = DALIGenericIterator(
        pipeline, ["image", "label"], reader_name="reader", auto_reset=True
    )
    while True:
        yield (
            (batch["image"].permute(0, 3, 1, 2), batch["label"].flatten().long())
            for (batch,) in loader
        )
