"""What the user asks for from each sample.

A field picks its part (`selection`), has it decoded (`decoders`), augments it, hands it to the
user's transform (`user_code`), and says how the values make a column of the batch (`tensors`).
Its `Reader` takes those steps for a chunk of rows.
"""
