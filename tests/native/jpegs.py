"""Makes JPEGs of every kind, and decodes them with the native core and with libjpeg-turbo.

Nothing in this folder but `test_loading.py` needs torch, so that sanitizers can run the rest.
"""

import io
import itertools
import struct
import sys
from typing import NamedTuple
from unittest import mock

import numpy as np
import PIL.Image

from mmload import native

NO_LIMITS = (sys.maxsize,) * 3

# Each component's blocks across and down. FFmpeg writes the last two.
SAMPLINGS = {
    "grey": [(1, 1)],
    "grey that claims 2 x 2": [(2, 2)],
    "4:4:4": [(1, 1)] * 3,
    "4:2:2": [(2, 1), (1, 1), (1, 1)],
    "4:2:0": [(2, 2), (1, 1), (1, 1)],
    "4:4:0": [(1, 2), (1, 1), (1, 1)],
    "4:4:4 in tall MCUs": [(1, 2)] * 3,
    "4:2:2 in tall MCUs": [(2, 2), (1, 2), (1, 2)],
}


class Geometry(NamedTuple):
    size: tuple[int, int] | None = None
    crop: str = "center"
    resize: int | None = None
    scale: tuple[float, float] = (0.08, 1.0)
    ratio: tuple[float, float] = (3 / 4, 4 / 3)
    flip: float = 0.5


def style(interpolation="bilinear", channels=3, gain=(), shift=()):
    return interpolation, bytes([7] * channels), gain, shift


WHOLE, RGB = Geometry(), style()


def decode(files, geometry=WHOLE, style=RGB, *, seed=0, exif=True, limits=NO_LIMITS):
    """Return each file's status, its row of the table of plans, and its pixels if it has any."""
    out = geometry.size and np.zeros((len(files), *geometry.size, len(style[1])), np.uint8)
    seeds, progress = range(seed, seed + len(files)), native.core.Progress()
    statuses, plans, whole, _ = native.core.decode_jpegs(
        files, seeds, geometry, style, exif, limits, progress, out, range(len(files))
    )
    pixels = [whole.get(index) for index in range(len(files))] if out is None else out
    return list(zip(map(native.Status, statuses), plans.tolist(), pixels, strict=True))


def plan_in(row):
    return row[:4], row[4:6], row[6:10], bool(row[10])


def rendered(pixels, plan, style=RGB, dtype=np.uint8):
    out = np.zeros((*plan[2][2:], pixels.shape[2]), dtype)
    native.core.render(pixels, plan, style, out)
    return out


def by_libjpeg(file, reduction=1, orientation=1, mode="RGB"):
    """Decode with the libjpeg-turbo inside Pillow."""
    image = PIL.Image.open(io.BytesIO(file))
    image.draft(image.mode, (image.width // reduction, image.height // reduction))
    image = image.convert("RGB").convert(mode)
    turns = PIL.Image.Transpose
    steps = [turns.FLIP_LEFT_RIGHT, turns.ROTATE_180, turns.FLIP_TOP_BOTTOM, turns.TRANSPOSE]
    steps += [turns.ROTATE_270, turns.TRANSVERSE, turns.ROTATE_90]
    return np.atleast_3d(image.transpose(steps[orientation - 2]) if orientation > 1 else image)


def photo(rng, height, width):
    """Return pixels with smooth parts, sharp edges, saturated colours and grain."""
    coarse = PIL.Image.fromarray(rng.integers(0, 256, (3, 3, 3), np.uint8))
    pixels = np.array(coarse.resize((width, height)), np.int16)
    pixels[rng.integers(height) :, rng.integers(width) :] = rng.choice([0, 255], 3)
    pixels += rng.normal(0, rng.choice([0, 3, 60]), pixels.shape).astype(np.int16)
    return pixels.clip(0, 255).astype(np.uint8)


def encoded(pixels, orientation=None, **options):
    image, exif, file = PIL.Image.fromarray(pixels), PIL.Image.Exif(), io.BytesIO()
    if orientation:
        exif[0x0112] = orientation
        options["exif"] = exif
    with mock.patch("PIL.ImageFile.MAXBLOCK", 2**16 + 4 * pixels.size):  # Noise overflows it.
        image.save(file, "JPEG", **options)
    return file.getvalue()


def any_photo(rng, height, width, **options):
    """Return a `photo` as libjpeg-turbo encodes it, with random settings."""
    pixels = photo(rng, height, width)
    settings = {
        "quality": int(rng.choice([1, 20, 75, 96, 100])),
        "subsampling": int(rng.integers(3)),
        "optimize": bool(rng.integers(2)),
        "progressive": rng.random() < 0.3,
        "restart_marker_blocks": int(rng.choice([0, 0, 1, 3, 50])),
    }
    return encoded(pixels[..., 0] if rng.random() < 0.2 else pixels, **settings | options)


def segment(marker, body):
    return struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body


def synthetic(rng, height, width, sampling, restart_interval=0, loudness=6):
    """Return a file of random coefficients, which no encoder limits to its own habits.

    Each component gets Huffman tables of its own, with codes of up to 16 bits. `loudness` is the
    most bits in a coefficient.
    """
    components = SAMPLINGS[sampling]
    tables = [(any_code(rng, range(16)), any_code(rng, range(256))) for _ in components]
    scan, header = bytes([len(components)]), frame(rng, 0xC1, height, width, components)
    for index, (dc_code, ac_code) in enumerate(tables):
        scan += bytes([index + 1, index << 4 | index])
        header += huffman_table(0, index, dc_code) + huffman_table(1, index, ac_code)
    header += segment(0xDD, restart_interval.to_bytes(2))

    components = components if len(components) > 1 else [(1, 1)]
    mcus = -(-width // (8 * components[0][0])) * -(-height // (8 * components[0][1]))
    blocks = [
        index for index, (across, down) in enumerate(components) for _ in range(across * down)
    ]
    intervals = []
    for first in range(0, mcus, restart_interval or mcus):
        count, last = min(restart_interval or mcus, mcus - first), [0] * 3
        intervals += ["".join(_block(rng, *tables[c], last, c, loudness) for c in blocks * count)]
    return header + segment(0xDA, scan + b"\0\x3f\0") + scan_data(intervals) + b"\xff\xd9"


def frame(rng, marker, height, width, components):
    """Return the start of a file: random quantizers, and the frame's segment."""
    start, body = b"\xff\xd8", struct.pack(">BHHB", 8, height, width, len(components))
    for index, (across, down) in enumerate(components):
        body += bytes([index + 1, across << 4 | down, index])
        quantizers = rng.integers(1, 5, 64).astype(">u2" if index == 1 else "u1")
        start += segment(0xDB, bytes([(index == 1) << 4 | index]) + quantizers.tobytes())
    return start + segment(marker, body)


def huffman_table(is_ac, slot, code):
    counts = np.bincount([*map(len, code.values())], minlength=17)[1:].tolist()
    return segment(0xC4, bytes([is_ac << 4 | slot, *counts, *code]))


def scan_data(intervals):
    """Join strings of zeros and ones, with stuffing and restart markers."""
    data = b""
    for number, bits in enumerate(intervals):
        padded = bits + "1" * (-len(bits) % 8)
        data += bytes([0xFF, 0xD0 + (number - 1) % 8]) if number else b""
        data += int(padded, 2).to_bytes(len(padded) // 8).replace(b"\xff", b"\xff\0")
    return data


def token(code, zeros, value):
    size = abs(value).bit_length()
    extra = format(value + (value < 0) * (2**size - 1), f"0{size}b") if size else ""
    return code[zeros << 4 | size] + extra


def any_code(rng, symbols):
    """Return a canonical code for the symbols, in a random order: a few short, the rest long."""
    short = sorted(rng.integers(4, 16, min(12, len(symbols) - 1)).tolist())
    lengths, code, value = itertools.chain(short, itertools.repeat(16)), {}, 0
    for symbol, length in zip(rng.permutation(symbols).tolist(), lengths, strict=False):
        code[symbol] = format(value >> (16 - length), f"0{length}b")
        value += 1 << (16 - length)
    return code


def _block(rng, dc_code, ac_code, last, component, loudness):
    dc, *values = (rng.integers(1, 2**loudness, 16) * rng.choice([-1, 1], 16)).tolist()
    bits, last[component], place = token(dc_code, 0, dc - last[component]), dc, 1
    for value, zeros in zip(values, rng.integers(0, 16, rng.integers(16)).tolist(), strict=False):
        # The last run may pass the block's end, which libjpeg allows.
        bits += ac_code[0xF0] if zeros == 15 and value > 0 else token(ac_code, zeros, value)
        if (place := place + zeros + 1) >= 64:
            return bits
    return bits + ac_code[0]


def damaged(rng, file):
    """Return a file with one of the faults that disks, networks and tools cause."""
    data, at = bytearray(file), int(rng.integers(2, len(file)))
    match rng.integers(6):
        case 0:
            data[at] ^= 1 << rng.integers(8)
        case 1:
            data[at] = rng.choice([0, 0xFF, rng.integers(256)])
        case 2:
            del data[at : at + rng.integers(1, 40)]
        case 3:
            data[at:at] = rng.bytes(rng.integers(1, 40))
        case 4:
            data[at:] = b"\xff\xd9" * rng.integers(2)
        case 5:
            data[-rng.integers(1, 6)] ^= 1 << rng.integers(8)
    return bytes(data)
