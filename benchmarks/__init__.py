"""Races between mmload and its peers. Run them on Linux, from the repository's root.

    python -m benchmarks.images PHOTOS    JPEGs to augmented batches
    python -m benchmarks.pipeline         the scheduler's own overhead

`harness` runs and reports any race; its docstring says how to add one.
"""
