"""Chooses the feed for what the user gave as a data set."""

from mmload.dataset.dataset import Dataset
from mmload.dataset.stream.live import Live
from mmload.dataset.stream.stream import Stream
from mmload.samplers.base import Sampler, SamplerOptions
from mmload.samplers.indexed import IndexedSampler
from mmload.samplers.live import LiveSampler
from mmload.samplers.shard_stream import ShardStreamSampler
from mmload.storage.storage import Storage

Data = Dataset | Stream


def feed_for(data: Data, batching: SamplerOptions, storage: Storage) -> Sampler:
    """`storage` is the data's own, on the loader's scheduler."""
    if isinstance(data, Stream):
        if isinstance(data._source, Live):
            return LiveSampler(data, data._source, batching, storage)
        return ShardStreamSampler(data, data._source, batching, storage)
    return IndexedSampler(data, batching)
