"""Finds and reads bytes through any adapter. It knows nothing of samples."""
