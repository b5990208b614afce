"""Makers of small media files and data sets, the same for the same seed."""
