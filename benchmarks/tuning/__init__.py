"""Automatic concurrency against hand-set values, and the cost of measuring."""
