"""`DataLoader`: an existing torch data set, on mmload's scheduler and helpers."""
