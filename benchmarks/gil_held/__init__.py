"""How long the GIL is held for each sample, which bounds what one process can load."""
