"""The engine that runs stages concurrently. It knows neither torch, media nor storage.

A `Pipeline` describes the work: a source and its stages. Each loop over it is a `Run`, in which
every stage is a coroutine between two bounded `Queue`s. The coroutines live on the event loop of a
`Scheduler`, and hand plain functions to its `Workers`. A `Meter` times each stage, and a `Tuner`
sets the concurrency of those that leave it open.
"""
