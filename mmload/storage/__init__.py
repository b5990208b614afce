"""Storage: finding and reading bytes through any adapter. It knows nothing of samples."""
