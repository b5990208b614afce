"""What a data set costs to open and to hold, as it grows tenfold."""
