import gzip

import pytest

from mmload.testing import make_shards, make_video
from tests.making import jpeg, write_files
from tests.making_audio import click, flash_and_click, muxed


def bad_keys(ending):
    return [each["key"] for each in ending.json["bad_samples"]]


def test_samples_may_have_different_parts(cli, pets):
    assert cli("check", pets) == (0, "6 samples checked: none bad.\n", "")


def test_it_lists_each_bad_sample_with_the_reason(cli, pets):
    write_files(pets, {"cats/cut.jpg": jpeg()[:-200], "dogs/dog.1.json": "{"})
    ending = cli("check", pets, "--json")
    assert (ending.code, bad_keys(ending)) == (1, ["cats/cut", "dogs/dog.1"])
    assert "'json' cannot be decoded" in ending.json["bad_samples"][1]["reason"]


def test_every_sample_may_be_bad(cli, tmp_path):
    write_files(tmp_path, {f"{n}.png": "?" for n in range(120)})
    assert len(bad_keys(cli("check", ".", "--json"))) == 120


def test_a_cut_video_is_bad_and_a_silent_one_is_not(cli, tmp_path):
    write_files(tmp_path, {"cut.mp4": make_video()[:-300], "silent.mp4": make_video()})
    assert bad_keys(cli("check", ".", "--json")) == ["cut"]


def test_an_mp4_of_sound_alone_is_not_bad_among_videos(cli, tmp_path):
    sound = muxed(click(0.1, 0.5, 16000), 16000, "mp4", "aac")
    write_files(tmp_path, {"a.mp4": make_video(), "b.mp4": make_video(), "c.mp4": sound})
    assert cli("check", ".").code == 0


def test_a_video_in_an_unknown_codec_does_not_pass_for_sound(cli, tmp_path):
    video = flash_and_click("mp4", "aac")
    write_files(tmp_path, {"a.mp4": video.replace(b"avc1", b"zzzz").replace(b"avcC", b"zzzC")})
    assert bad_keys(cli("check", ".", "--json")) == ["a"]


def test_a_rows_missing_file_is_bad(cli, manifest):
    (manifest.parent / "b.jpg").unlink()
    assert bad_keys(cli("check", manifest, "--json")) == ["1"]


def test_a_column_can_be_declared_text(cli, manifest):
    (manifest.parent / "b.jpg").unlink()
    assert cli("check", manifest, "--text", "path").code == 0


def test_given_fields_decide_what_is_bad(cli, pets):
    assert len(bad_keys(cli("check", pets, "-f", "caption=Text('txt')", "--json"))) == 5


@pytest.mark.parametrize(("shards", "good"), [(1, 0), (2, 4)])
def test_a_bad_shard_fails_it_and_the_rest_is_checked(cli, tmp_path, shards, good):
    write_files(make_shards(tmp_path, shards=shards), {"shard-000.tar": "?" * 2000})
    ending = cli("check", ".", "--json")
    (reason,) = ending.json["bad_shards"]
    assert (ending.code, ending.json["samples"]) == (1, good)
    assert "shard-000.tar" in reason


def test_a_cut_compressed_shard_fails_it(cli, tmp_path):
    shard = make_shards(tmp_path, shards=1) / "shard-000.tar"
    write_files(tmp_path, {"a.tar.gz": gzip.compress(shard.read_bytes())[:-500]})
    ending = cli("check", "a.tar.gz", "--json")
    assert (ending.code, len(ending.json["bad_shards"])) == (1, 1)


def test_keys_are_shown_as_text(cli, tmp_path):
    write_files(tmp_path, {"[bold]\x1b[2J.jpg": "?"})
    stdout = cli("check", ".").stdout
    assert stdout.startswith("[bold]\\x1b[2J: ")
    assert "\x1b" not in stdout
