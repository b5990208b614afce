import pickle

import pytest

import mmload
from mmload.errors import shown


@pytest.mark.parametrize("kind", [mmload.SampleError, mmload.StorageError, mmload.DatasetError])
def test_all_errors_share_one_base(kind):
    assert issubclass(kind, mmload.Error)


def test_a_sample_error_says_where_even_after_pickling():
    error = mmload.SampleError("it is cut short.", key="a/12", field="image", url="7.tar")
    message = "7.tar: sample 'a/12', field 'image': it is cut short."
    assert str(error) == str(pickle.loads(pickle.dumps(error))) == message


@pytest.mark.parametrize(
    ("url", "safe"),
    [
        ("https://me:secret@data.invalid/a.tar?sig=secret", "https://data.invalid/a.tar"),
        ("cache::https://data.invalid/a.tar?sig=secret", "cache::https://data.invalid/a.tar"),
        ("/data/me@work/what?.jpg", "/data/me@work/what?.jpg"),
        ("two\nlines", "two\\nlines"),
    ],
)
def test_messages_show_no_credentials_or_control_characters(url, safe):
    assert shown(url) == safe
