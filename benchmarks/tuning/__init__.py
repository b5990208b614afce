"""Automatic concurrency against hand-set values."""
