"""What to try when a training loop waits for its loader."""

from mmload.executors.counts import WorkerCounts
from mmload.loader.cache import LoaderCache
from mmload.loader.device_stage import DeviceStage
from mmload.loader.solo import SOLO
from mmload.pipeline.machine import usable_cores

NO_THREADS = 'threads=0 works between your steps, and measures nothing. Pass threads="auto".'

_REMEDIES = {
    "order": "The stream or sampler sets the pace. A Dataset of plain shards is read in parallel.",
    "locate": "Looking samples up sets the pace. Move slow work from Dataset.map to transform=.",
    "read": "The disk sets the pace. Try fewer, larger files (mmload pack), or Cache(memory=).",
    "collate": "Batching sets the pace. Move work from collate= or batch_transform= to transform=.",
    SOLO: "The samples are so small that Python sets the pace. Try larger batches, or processes=.",
    "device": "The device's share sets the pace. Send less: uint8, a smaller size, fewer frames.",
}


def remedy(
    finishing: DeviceStage, staffing: WorkerCounts, caching: LoaderCache, bottleneck: str
) -> str:
    if bottleneck == "fetch":
        cache = "a larger cache" if caching.is_on else "Cache(disk=) for later epochs"
        return f"The network sets the pace. Try {cache}, or shards for loose files (mmload pack)."
    if bottleneck != "decode":
        return _REMEDIES[bottleneck]
    if not staffing.is_tuned and staffing.threads < usable_cores():
        return f'Decoding sets the pace, on threads={staffing.threads}. Pass threads="auto".'
    if finishing.recipe.runs_python:
        where = "Move it into the field's options" if staffing.helpers else "Try processes="
        return f"Decoding or your transform sets the pace. {where}, or transform on the GPU."
    tries = ["more cores", "smaller files"]
    if not caching.memory:
        tries.append("Cache(memory=)")
    if finishing.could_decode:
        tries.append('Image(decode="cuda")')
    return f"Decoding sets the pace. Try {', '.join(tries[:-1])} or {tries[-1]}."
