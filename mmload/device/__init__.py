"""The memory that batches are assembled in, and their way to the GPU."""
