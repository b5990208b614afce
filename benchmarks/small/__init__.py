"""Samples so small that a loader's own overhead is all there is."""
