"""The remote race: the image job, with its files behind the latency of an object store."""
