"""A damaged state never resumes at another place."""

import json

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import mmload
from tests.properties.damage import changed, examples
from tests.ranks import Job, loader_of, rows


@pytest.fixture(scope="module")
def state():
    """One with a history, since its batch size has changed on the way."""
    first = Job(rows(40), steps=3, batch_size=2)
    return Job(rows(40), steps=2, batch_size=3, state=first.state).state


@pytest.fixture
def loader():
    with loader_of(rows(40), batch_size=3) as loader:
        yield loader


def test_any_changed_digit_is_called_damage(state, loader):
    text = json.dumps(state)
    for place in (place for place, letter in enumerate(text) if letter.isdigit()):
        other = text[:place] + str(int(text[place]) % 9 + 1) + text[place + 1 :]
        with pytest.raises(mmload.StateError, match=r"damaged|newer"):
            loader.load_state_dict(json.loads(other))


@examples(60)
@given(data=st.data())
def test_a_changed_byte_is_refused(state, loader, data):
    try:
        other = json.loads(data.draw(changed(json.dumps(state).encode())))
    except ValueError:
        return
    assume(other != state)
    with pytest.raises(mmload.StateError):
        loader.load_state_dict(other)


@examples(40)
@given(data=st.data())
def test_any_other_value_is_refused(state, loader, data):
    plain = st.none() | st.integers() | st.floats() | st.sampled_from(["", "a", b"a"])
    values = plain | st.lists(plain, max_size=2) | st.dictionaries(plain, plain, max_size=2)
    other = state | {data.draw(st.sampled_from(sorted(state))): data.draw(values)}
    assume(other != state)
    with pytest.raises(mmload.StateError):
        loader.load_state_dict(other)
