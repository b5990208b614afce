"""Makes progressive JPEGs with any series of scans, whereas Pillow writes only one series."""

import itertools
from typing import NamedTuple

import numpy as np

from tests.native import jpegs

SIXTEEN_ZEROS = 0xF0


class Scan(NamedTuple):
    components: list[int]
    first: int
    last: int
    low_bit: int = 0
    refines: bool = False


def synthetic(rng, height, width, sampling, scans=None):
    """Return a file of random coefficients. Each scan has its own code and restart interval."""
    components = jpegs.SAMPLINGS[sampling]
    file = jpegs.frame(rng, 0xC2, height, width, components)
    blocks = np.array(components if len(components) > 1 else [(1, 1)])[:, ::-1]
    size, mcu = np.array([height, width]), 8 * blocks[0]
    values = [_coefficients(rng, -(-size // mcu) * each) for each in blocks]
    for scan in scans or _any_scans(rng, len(components)):
        is_lone = len(scan.components) == 1
        shapes = np.ones_like(blocks) if is_lone else blocks
        grid = -(-size * (blocks[scan.components[0]] if is_lone else 1) // mcu)
        mcus = [
            [
                (index, values[index][tuple(np.add(place * shapes[index], offset))].tolist())
                for index in scan.components
                for offset in np.ndindex(*shapes[index])
            ]
            for place in np.ndindex(*grid)
        ]
        file += _encoded(rng, scan, mcus)
    return file + b"\xff\xd9"


def _coefficients(rng, grid):
    """Return blocks that are empty, sparse or full."""
    shape = (*grid, 64)
    is_kept = rng.random(shape) < rng.choice([0, 0, 0.05, 0.4, 1], (*grid, 1))
    return is_kept * rng.integers(4, 32, shape) * rng.choice([-1, 1], shape) // rng.choice([1, 8])


def _any_scans(rng, count):
    """Return a random valid series: the bands' scans are shuffled, but each band's are in order."""
    everything = list(range(count))
    groups = [[everything], [[index] for index in everything], [[0], everything[1:]]]
    bands = [(group, 0, 0) for group in groups[rng.integers(3)] if group]
    dc_count = len(bands)
    for index in everything:
        edges = sorted({1, 64, *rng.integers(1, 64, rng.integers(3)).tolist()})
        bands += [([index], first, stop - 1) for first, stop in itertools.pairwise(edges)]
    series = [
        [Scan(*band, bit, refines=bit < top) for bit in range(top, -1, -1)]
        for band, top in zip(bands, rng.integers(3, size=len(bands)).tolist(), strict=True)
    ]
    scans = [each.pop(0) for each in series[:dc_count]]
    turns = rng.permutation([index for index, each in enumerate(series) for _ in each])
    return scans + [series[index].pop(0) for index in turns]


def _encoded(rng, scan, mcus):
    is_ac, slot, interval = scan.first > 0, int(rng.integers(4)), int(rng.choice([0, 0, 1, 5]))
    code = jpegs.any_code(rng, range(256 if is_ac else 16))
    encode, length = _ac_bits if is_ac else _dc_bits, interval or len(mcus)
    intervals = [
        encode(scan, code, itertools.chain(*mcus[first : first + length]))
        for first in range(0, len(mcus), length)
    ]
    start = [len(scan.components), *(n for c in scan.components for n in (c + 1, slot * 0x11))]
    start += [scan.first, scan.last, scan.refines * (scan.low_bit + 1) << 4 | scan.low_bit]
    tables = jpegs.huffman_table(is_ac, slot, code) + jpegs.segment(0xDD, interval.to_bytes(2))
    return tables + jpegs.segment(0xDA, bytes(start)) + jpegs.scan_data(intervals)


def _dc_bits(scan, code, blocks):
    bits, last = "", [0, 0, 0]
    for index, block in blocks:
        value = block[0] >> scan.low_bit
        bits += str(value & 1) if scan.refines else jpegs.token(code, 0, value - last[index])
        last[index] = value
    return bits


def _ac_bits(scan, code, blocks):
    """`ended` holds the correction bits of each block in a run that one code will end."""
    bits, ended = "", []
    for _, block in blocks:
        tokens, rest = _ac_tokens(scan, code, block)
        if tokens:
            bits, ended = bits + _end_of_blocks(code, ended) + tokens, []
        if rest is not None:
            ended.append(rest)
    return bits + _end_of_blocks(code, ended)


def _ac_tokens(scan, code, block):
    """Return a block's tokens, and the correction bits after them unless they reach its end."""
    tokens, zeros, corrections = "", 0, [""]  # The corrections after each sixteen zeros.
    for value in block[scan.first : scan.last + 1]:
        magnitude = abs(value) >> scan.low_bit
        if magnitude == 0:
            zeros += 1
            corrections += [""] * (zeros % 16 == 0)
        elif scan.refines and magnitude > 1:
            corrections[-1] += str(magnitude & 1)
        else:
            tokens += "".join(code[SIXTEEN_ZEROS] + each for each in corrections[:-1])
            tokens += jpegs.token(code, zeros % 16, magnitude if value > 0 else -magnitude)
            tokens, zeros, corrections = tokens + corrections[-1], 0, [""]
    return tokens, "".join(corrections) if zeros or corrections[0] else None


def _end_of_blocks(code, ended):
    count = format(len(ended), "b")
    return code[(len(count) - 1) << 4] + count[1:] + "".join(ended) if ended else ""
