"""Samples that are read from front to back: those of shards, or of a live feed.

A shard's bytes go from a `Download`, through `decompressed` and a `ForwardFile`, to its container's
`scan`, and `members` makes samples of what that finds. A live feed's samples wait in a `Backlog`.
Either way they come as `Item`s, which hold their bytes.
"""
