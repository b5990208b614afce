"""Which sample comes at which step. Pure functions of integers, with no I/O.

Nothing here depends on NumPy's random streams, which may change between versions, and nothing
takes memory in proportion to the data set.
"""
