"""One module per contestant, each imported only in that contestant's own process."""
