"""mmload with its default settings."""

from collections.abc import Iterable, Iterator

# mmload imports these on first use. The peers have theirs imported before the clock starts.
import av  # noqa: F401
import torch

import mmload
from benchmarks.video.workload import BATCH_SIZE, FRAMES, SIZE, STRIDE, VideoWorkload


def epochs(workload: VideoWorkload) -> Iterator[Iterable[torch.Tensor]]:
    """Yield epochs from the folder."""
    fields = {"video": mmload.Video(frames=FRAMES, clip="random", stride=STRIDE, size=SIZE)}
    dataset = mmload.Dataset(workload.root)
    with mmload.Loader(dataset, fields, batch_size=BATCH_SIZE, shuffle=True) as loader:
        while True:
            yield (batch["video"] for batch in loader)
