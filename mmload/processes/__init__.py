"""Helper processes, which take work off the training loop's GIL. They know nothing of samples.

A `ProcessPool` starts the helpers and hands out jobs. In each helper, a `Server` passes the jobs to
a function that the parent sent, and sends the results back over a `Channel`, with their arrays in
shared memory. A "loop" is one pass of the user's over a loader, and a `Session` in the pool.
"""
