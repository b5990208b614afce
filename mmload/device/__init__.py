"""The memory that batches are assembled in."""
