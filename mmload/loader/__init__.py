"""Wires the chain together.

`Loader` keeps the position and hands batches over. `Production` has them made: `Supply` locates
each `Row` and fetches its remote bytes, and `Assembly` reads, decodes and collates. A loop is one
run of those stages, or several in a row if the way of working changes.
"""
