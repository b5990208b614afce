"""The shareable index, which `mmload index` writes and any `Dataset` reads.

It is a folder's `mmload-index.catalogue`, with a `Listing` of each shard, and the files of tables
that those point into: `ShardIndex`es, back to back. Such a file is named by its content and is
written first, so a reader sees the old index or the new one, and never a mix.
"""
