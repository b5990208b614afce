"""Generated captions for tests."""

import numpy as np

from mmload import options

# Some are not ASCII, so that a test notices a wrong encoding.
_WORDS = (
    *("a", "the", "red", "small", "quiet", "naïve", "cat", "boat"),
    *("tree", "café", "runs", "waits", "under", "beside", "river", "山"),
)


def make_text(*, words: int = 8, seed: int = 0) -> str:
    """Return so many random words, with spaces between them."""
    count = options.integer("words", words, least=0)
    return " ".join(np.random.default_rng(seed).choice(_WORDS, count))
