import functools
import math

import classify_videos
import pytest
import toy_data
import typer

import mmload
from mmload.testing import make_folder
from tests.examples.reports import last_validation, losses

pytestmark = pytest.mark.slow

GUESSING = math.log(2)


def test_it_learns_from_picture_and_sound(capsys):
    classify_videos.main(epochs=4)
    output = capsys.readouterr().out
    assert losses(output)[-1] < GUESSING / 4
    right, count = last_validation(output)
    assert count == 16 and right >= 14


def test_it_cannot_learn_from_the_sound_of_another_moment(tmp_path, monkeypatch, capsys):
    def unfollowed(audio, *, follow, **options):
        return audio("mp4", crop="random", **options)

    monkeypatch.setattr(mmload, "Audio", functools.partial(unfollowed, mmload.Audio))
    classify_videos.main(toy_data.blinking_videos(tmp_path), epochs=4)
    assert losses(capsys.readouterr().out)[-1] == pytest.approx(GUESSING, abs=0.1)


def test_videos_without_a_sound_track_are_kept(tmp_path, capsys):
    for name in ("first", "second"):
        make_folder(tmp_path / name, samples=5, parts=["mp4"])
    classify_videos.main(str(tmp_path), epochs=1)
    assert last_validation(capsys.readouterr().out)[1] == 2


def test_a_source_without_classes_is_refused(tmp_path):
    with pytest.raises(typer.BadParameter, match="for each class"):
        classify_videos.main(str(make_folder(tmp_path, samples=1, parts=["mp4"])))
