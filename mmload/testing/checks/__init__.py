"""Checks that raise `AssertionError`: of decoders, of adapters, and of a loader's checkpoints."""
