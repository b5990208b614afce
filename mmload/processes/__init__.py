"""Helper processes, which take work off the training loop's GIL. They know nothing of samples.

A `ProcessPool` starts them and hands out jobs. In each, `serving` feeds the jobs to a function that the
parent sent, and sends its results back over a `Channel`, with their arrays in `shared` memory.
"""
