"""Two mmload plugins: `farbfeld` adds an image format, and `points` a modality."""
