"""`Video`.

The `field` picks a clip's frames (`sampling`), gets just those from a decoder (`reading`), and
crops and resizes each into the batch (`rendering`).
"""
