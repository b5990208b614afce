"""Data sets: which samples exist, and where their bytes lie.

Each kind of source becomes a `Table`, which gives the `Record` of any sample: its key and parts.
A `Dataset` is a table and the storage that its parts are read from.
"""
