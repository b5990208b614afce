"""What a dataset costs to open and to hold, as it grows tenfold."""
