"""ID3 tags, which taggers put before MP3, FLAC and AAC alike."""


def after_tags(data: bytes, position: int = 0) -> int:
    """Return where the ID3 tags at a position end."""
    while data.startswith(b"ID3", position) and len(tag := data[position : position + 10]) == 10:
        size = tag[6] << 21 | tag[7] << 14 | tag[8] << 7 | tag[9]
        position += size + (20 if tag[5] & 0x10 else 10)
    return position
