"""The workload as mmload's datasets."""

import mmload
from benchmarks.remote.workload import RemoteWorkload


def shards(workload: RemoteWorkload, scheme: str) -> mmload.Dataset:
    """Return the shards, over `"file"`, `"http"` or `"s3"`."""
    if scheme == "file":
        return mmload.Dataset(workload.shard_folder)
    urls = [workload.url(shard, scheme) for shard in workload.shards]
    options = workload.storage_options if scheme == "s3" else None
    return mmload.Dataset(urls, storage_options=options)


def loose_files(workload: RemoteWorkload, scheme: str) -> mmload.Dataset:
    """Return the class folders. HTTP cannot list them, so there each file has a row."""
    if scheme == "s3":
        url = workload.url(workload.folder, scheme)
        return mmload.Dataset(url, storage_options=workload.storage_options)
    return mmload.Dataset(
        [{"image": workload.url(path), "label": n} for path, n in workload.photos]
    )


def index(workload: RemoteWorkload, scheme: str) -> None:
    """Scan the shards, which leaves their index in the cache folder."""
    len(shards(workload, scheme))
