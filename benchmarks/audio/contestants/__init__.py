"""One module for each contestant, imported only in its own process."""
