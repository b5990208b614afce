"""The `Image` field, and the geometry, colour and resizing that `Video` shares with it."""
