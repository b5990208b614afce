"""Wires the chain together.

`Loader` keeps the position and hands batches over. `Assembly` makes them, in four stages that
each `Row` passes through: locate, read, decode and collate.
"""
