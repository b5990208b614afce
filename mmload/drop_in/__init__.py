"""`DataLoader`: an existing torch data set, on torch's worker processes, threads or helpers.

A `Loop` draws the seeds and indices as torch does, and gives them as jobs to a group of workers.
The `Worker` is the same in every group, so the batches are too.
"""
