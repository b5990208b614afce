import functools
import math

import classify_videos
import pytest
import toy_data

import mmload
from tests.examples.reports import last_validation, losses

GUESSING = math.log(2)


def test_it_learns_from_picture_and_sound(capsys):
    classify_videos.main(epochs=4)
    output = capsys.readouterr().out
    assert losses(output)[-1] < GUESSING / 4
    assert last_validation(output) >= (14, 16)


def test_it_cannot_learn_from_the_sound_of_another_moment(tmp_path, monkeypatch, capsys):
    def unfollowed(audio, *, follow, **options):
        return audio("mp4", crop="random", **options)

    monkeypatch.setattr(mmload, "Audio", functools.partial(unfollowed, mmload.Audio))
    classify_videos.main(toy_data.blinking_videos(tmp_path), epochs=4)
    assert losses(capsys.readouterr().out)[-1] == pytest.approx(GUESSING, abs=0.1)
