"""The video race: H.264 files into shuffled batches of random clips."""
