"""`mmload.DataLoader` against torch's, on an unchanged torch dataset."""
