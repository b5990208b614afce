"""What the property tests share: their settings, and the harm that they do to bytes."""

import hypothesis
from hypothesis import strategies as st


def examples(count):
    """Run a property on so many examples, the same ones each time."""
    return hypothesis.settings(
        max_examples=count,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(hypothesis.HealthCheck),
    )


def changed(whole, places=None):
    """Draw the bytes with one of them changed, at one of `places` or anywhere."""

    def change(place, bits):
        return whole[:place] + bytes([whole[place] ^ bits]) + whole[place + 1 :]

    bits = st.sampled_from([1 << bit for bit in range(8)]) | st.integers(1, 255)
    return st.builds(change, st.sampled_from(places or range(len(whole))), bits)


def cut(whole):
    return st.sampled_from(range(len(whole))).map(lambda size: whole[:size])


def damaged(whole):
    return changed(whole) | cut(whole)
