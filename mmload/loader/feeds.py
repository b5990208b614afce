"""Chooses the feed for what the user gave as a data set."""

from mmload.dataset.dataset import Dataset
from mmload.dataset.stream.live import Live
from mmload.dataset.stream.stream import Stream
from mmload.loader.feed import Batching, Feed
from mmload.loader.indexed_feed import IndexedFeed
from mmload.loader.live_feed import LiveFeed
from mmload.loader.shard_feed import ShardFeed
from mmload.storage.storage import Storage

Data = Dataset | Stream


def feed_for(data: Data, batching: Batching, storage: Storage) -> Feed:
    """`storage` is the data's own, on the loader's scheduler."""
    if isinstance(data, Stream):
        if isinstance(data._source, Live):
            return LiveFeed(data, data._source, batching, storage)
        return ShardFeed(data, data._source, batching, storage)
    return IndexedFeed(data, batching)
