"""Free-threaded Python, with the GIL on and off."""
