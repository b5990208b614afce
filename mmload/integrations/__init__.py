"""Glue for trainers that cannot use a `Loader` as it is. Each module imports its own library."""
