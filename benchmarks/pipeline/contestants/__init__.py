"""One module per scheduler, each imported only in that contestant's own process."""
