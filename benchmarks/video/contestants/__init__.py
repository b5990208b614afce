"""One module per contestant, each imported only in that contestant's own process.

Every loader stays warm between epochs, has the whole machine, and keeps no decoded frame.
"""
