"""Reads the lines that the examples print after each epoch."""

import re


def losses(output):
    return [float(loss) for loss in re.findall(r"^epoch \d+: loss ([\d.]+)", output, re.MULTILINE)]


def last_validation(output):
    """Return the number of right answers, and of samples."""
    return tuple(map(int, re.findall(r"(\d+) of (\d+) right", output)[-1]))
