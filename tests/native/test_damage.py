"""The core finishes only files that the Python path would take too."""

import asyncio
import os
import struct

import numpy as np
import PIL.Image
import pytest

import mmload
from mmload.native import Status
from mmload_adapters.local import LocalAdapter
from mmload_plugins.image import jpeg
from tests.native import jpegs, progressive
from tests.native.jpegs import NO_LIMITS, Geometry, decode, segment
from tests.native.progressive import Scan

pytestmark = pytest.mark.usefixtures("core")

CORNER = Geometry((2, 2), "random", resize=48)


def status_of(file, geometry=jpegs.WHOLE, **options):
    return decode([file], geometry, **options)[0][0]


@pytest.fixture
def file(rng):
    return jpegs.encoded(jpegs.photo(rng, 48, 64))


@pytest.mark.parametrize("seed", range(8))
def test_a_damaged_file_that_it_finishes_is_one_that_libjpeg_does_not_even_warn_of(seed):
    pytest.importorskip("simplejpeg", reason="Pillow does not report warnings")
    rng = np.random.default_rng(seed)
    originals = [jpegs.any_photo(rng, 48, 56, orientation=n) for n in range(9)]
    originals += [jpegs.synthetic(rng, 48, 48, each, seed % 3) for each in jpegs.SAMPLINGS]
    originals += [progressive.synthetic(rng, 24, 24, each) for each in ("grey", "4:2:0")]
    files = [jpegs.damaged(rng, file) for file in originals for _ in range(60)]
    finished = 0
    for file, whole, corner in zip(files, decode(files), decode(files, CORNER), strict=True):
        assert (whole[0] == Status.DAMAGED) <= (corner[0] != Status.DONE)
        if Status.DONE in (whole[0], corner[0]):
            expected = jpeg.decode(file, mmload.Request(info=jpeg.probe(file)))
            assert expected is not None
        if whole[0] == Status.DONE:
            np.testing.assert_array_equal(whole[2], expected)
            finished += 1
    assert 0 < finished < len(files) / 2


@pytest.mark.parametrize("is_progressive", [False, True])
@pytest.mark.parametrize("interval", [0, 2])
def test_every_cut_is_declined_whatever_the_crop(rng, interval, is_progressive):
    pixels = jpegs.photo(rng, 48, 48)
    file = jpegs.encoded(pixels, restart_marker_blocks=interval, progressive=is_progressive)
    cuts = [file[:length] + end for length in range(len(file) - 2) for end in (b"", b"\xff\xd9")]
    assert Status.DONE not in [status for status, _, _ in decode(cuts, CORNER)]


def test_a_restart_marker_out_of_turn_is_damage(rng):
    file = jpegs.encoded(jpegs.photo(rng, 48, 64), restart_marker_blocks=1)
    assert status_of(file.replace(b"\xff\xd3", b"\xff\xd4"), CORNER) == Status.DAMAGED


def test_bytes_after_the_end_marker_are_ignored(file):
    assert status_of(file + b"\xff\xd8 and anything") == Status.DONE


def test_rgb_coding_is_left_to_python(rng):
    file = jpegs.encoded(jpegs.photo(rng, 9, 9), keep_rgb=True, subsampling=0)
    assert status_of(file) == Status.UNSUPPORTED


DC, AC = Scan([0], 0, 0), Scan([0], 1, 63)


@pytest.mark.parametrize(
    ("scans", "status"),
    [
        ([DC, AC], Status.DONE),
        ([AC, DC], Status.DAMAGED),
        ([DC, AC, AC], Status.DAMAGED),
        ([DC, AC._replace(low_bit=2), AC._replace(refines=True)], Status.DAMAGED),
        ([DC, AC._replace(low_bit=1)], Status.UNSUPPORTED),
        ([DC, AC._replace(last=62)], Status.UNSUPPORTED),
    ],
    ids=["whole", "AC first", "repeated", "a bit skipped", "a bit missing", "a band missing"],
)
def test_progressive_scans_must_give_every_bit_once_and_in_order(rng, scans, status):
    assert status_of(progressive.synthetic(rng, 16, 16, "grey", scans)) == status


def test_a_file_of_very_many_scans_is_left_to_python(rng):
    scans = [Scan([0], place, place, low_bit=1) for place in range(64)]
    scans += [DC._replace(refines=True), AC._replace(refines=True)]
    assert status_of(progressive.synthetic(rng, 8, 8, "grey", scans)) == Status.UNSUPPORTED


def test_cmyk_is_left_to_python(tmp_path):
    PIL.Image.new("CMYK", (9, 9)).save(tmp_path / "a.jpg")
    assert status_of((tmp_path / "a.jpg").read_bytes()) == Status.UNSUPPORTED


@pytest.mark.parametrize(
    "exif",
    [
        b"Exif\0\0",
        b"Exif\0\0Exif\0\0MM",
        b"Exif\0\0MM\0*\xff\xff\xff\xff",
        b"Exif\0\0II*\0\x08\0\0\0\x09\0",
    ],
)
def test_unreadable_exif_is_left_to_python(file, exif):
    assert status_of(file[:2] + segment(0xE1, exif) + file[2:]) != Status.DONE


@pytest.mark.parametrize("is_progressive", [False, True])
def test_a_tiny_file_cannot_claim_a_huge_picture(rng, is_progressive):
    file = jpegs.encoded(jpegs.photo(rng, 48, 64), progressive=is_progressive)
    huge = file.replace(struct.pack(">BHH", 8, 48, 64), struct.pack(">BHH", 8, 65500, 65500))
    assert status_of(huge) == Status.DAMAGED


@pytest.mark.parametrize(("limit", "most"), [(1, 48 * 64), (2, 3 * 48 * 100)])
def test_limits_admit_up_to_their_value(file, limit, most):
    def status_under(value):
        limits = (*NO_LIMITS[:limit], value, *NO_LIMITS[limit + 1 :])
        return status_of(file, Geometry((4, 100), "stretch"), limits=limits)

    assert (status_under(most), status_under(most - 1)) == (Status.DONE, Status.OVER_LIMIT)


class TestReads:
    @pytest.fixture
    def path(self, tmp_path, file):
        (path := tmp_path / os.fsdecode(b"caf\xe9.jpg")).write_bytes(file)
        return str(path)

    def test_a_range_is_read(self, tmp_path, file):
        (tmp_path / "shard").write_bytes(b"before" + file + b"after")
        ((_, _, pixels),) = decode([(str(tmp_path / "shard"), 6, 6 + len(file), None)])
        np.testing.assert_array_equal(pixels, jpegs.by_libjpeg(file))

    def test_the_version_is_the_local_adapters(self, path):
        version = asyncio.run(LocalAdapter("file", {}).stat(path)).version
        assert status_of((path, 0, None, version)) == Status.DONE
        os.utime(path, ns=(0, os.stat(path).st_mtime_ns + 10**9))
        assert status_of((path, 0, None, version)) == Status.UNREADABLE

    def test_what_is_no_whole_regular_file_is_unreadable(self, tmp_path, path, file):
        os.mkfifo(tmp_path / "pipe")
        names = [path + "\0", "\ud800", str(tmp_path), str(tmp_path / "pipe"), path + "x"]
        ranges = [(-1, None), (0, len(file) + 1), (9, 8), (len(file) + 1, None)]
        files = [(name, 0, None, None) for name in names] + [(path, *r, None) for r in ranges]
        assert {status for status, _, _ in decode(files)} == {Status.UNREADABLE}

    def test_small_files_are_read_together(self, core, path, file):
        places = [(path, 0, 9, None), (path, 9, 9, None), (path + "x", 0, 9, None)]
        places += [(path, 1, 4, None), (path, 0, 10, None), (path, 0, 4, "another version")]
        assert core.read_files(places, 9) == [file[:9], b"", None, file[1:4], None, None]

    def test_a_file_over_the_limit_is_not_read(self, path, file):
        limits = (len(file) - 1, *NO_LIMITS[1:])
        assert status_of((path, 0, None, None), limits=limits) == Status.OVER_LIMIT
