"""The contestants, each imported only in its own process.

All of them deliver normalised float32 images and int64 labels on the device.
"""
