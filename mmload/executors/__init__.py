"""Executors, which decide where the `BatchBuilder` runs: on threads or in helper processes."""
