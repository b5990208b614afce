"""Makes one batch. It knows no thread, process, cache or dataset.

A `BatchSpec` says what the user wants. The `Locator` turns a step's records into a `Job`, and the
`BatchBuilder` turns that into a `Result`.
"""
