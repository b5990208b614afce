"""NVIDIA DALI: mixed decoding of the crop alone, and every later operator on the GPU."""

from collections.abc import Iterable, Iterator

import nvidia.dali as dali
import torch
from nvidia.dali.plugin.pytorch import DALIGenericIterator

from benchmarks.gpu.workload import GpuWorkload
from benchmarks.harness import cores
from benchmarks.images.workload import MEAN, RATIO, SCALE, SIZE, STD, Batch


def epochs(workload: GpuWorkload) -> Iterator[Iterable[Batch]]:
    """Yield epochs from the class folders."""
    # The iterator's small tensor operations must not start a team of spinning OpenMP threads.
    torch.set_num_threads(1)
    pipeline = dali.Pipeline(
        batch_size=workload.batch_size,
        num_threads=cores(),
        device_id=torch.cuda.current_device() if workload.on_gpu else None,
    )
    with pipeline:
        jpegs, labels = dali.fn.readers.file(
            file_root=str(workload.folder), shuffle_after_epoch=True, name="reader"
        )
        crops = dali.fn.decoders.image_random_crop(
            jpegs,
            device="mixed" if workload.on_gpu else "cpu",
            random_area=SCALE,
            random_aspect_ratio=RATIO,
        )
        resized = dali.fn.resize(
            crops, size=(SIZE, SIZE), interp_type=dali.types.INTERP_LINEAR, antialias=True
        )
        images = dali.fn.crop_mirror_normalize(
            resized,
            dtype=dali.types.FLOAT,
            output_layout="CHW",
            mean=[255 * value for value in MEAN],
            std=[255 * value for value in STD],
            mirror=dali.fn.random.coin_flip(),
        )
        pipeline.set_outputs(images, labels.gpu() if workload.on_gpu else labels)

    loader = DALIGenericIterator(
        pipeline, ["image", "label"], reader_name="reader", auto_reset=True
    )
    while True:
        yield ((batch["image"], batch["label"].flatten().long()) for (batch,) in loader)
