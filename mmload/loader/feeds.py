"""Chooses the feed for what the user gave as a data set."""

from mmload.dataset.dataset import Dataset
from mmload.loader.feed import Batching, Feed
from mmload.loader.indexed_feed import IndexedFeed
from mmload.storage.storage import Storage

Data = Dataset


def feed_for(data: Data, batching: Batching, storage: Storage) -> Feed:
    """`storage` is the data's own, on the loader's scheduler."""
    return IndexedFeed(data, batching)
