"""The GPU races: the image workload into normalised batches on the device, alone and training."""
