"""Twelve-megapixel photos, where decoding less is what counts."""
