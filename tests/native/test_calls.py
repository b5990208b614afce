"""A call's place among threads and processes."""

import os
import shutil
import sys
import sysconfig
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from mmload import native
from mmload.native import Status
from tests.native import jpegs
from tests.native.jpegs import NO_LIMITS, Geometry, decode, style

CROP = Geometry((32, 32), "random_resized")


def pixels_of(files):
    return np.stack([pixels for _, _, pixels in decode(files, CROP)])


def test_the_core_is_built_wherever_it_can_be():
    has_headers = Path(sysconfig.get_path("include"), "Python.h").exists()
    if not (shutil.which("c++") and has_headers) or os.environ.get("MMLOAD_NATIVE") == "0":
        pytest.skip("there is no compiler, or the core is turned off")
    assert native.absence is None


def test_it_leaves_the_gil_off(core):
    if not sysconfig.get_config_var("Py_GIL_DISABLED"):
        pytest.skip("this Python always has a GIL")
    assert not sys._is_gil_enabled()


def test_threads_do_not_disturb_each_other(core, rng):
    chunks = [[jpegs.any_photo(rng, 90, 70) for _ in range(6)] for _ in range(4)] * 10
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal([*pool.map(pixels_of, chunks)], [*map(pixels_of, chunks)])


@pytest.mark.filterwarnings("ignore:.*multi-threaded")
def test_it_works_after_a_fork(core, rng):
    files = [jpegs.any_photo(rng, 90, 70) for _ in range(6)]
    expected = pixels_of(files)
    if (child := os.fork()) == 0:
        try:
            os._exit(0 if np.array_equal(pixels_of(files), expected) else 1)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


def test_cropping_decoded_pictures_equals_decoding_the_crops(core, rng):
    files = [jpegs.any_photo(rng, 60, 50) for _ in range(6)]
    pictures = [pixels for _, _, pixels in decode(files, Geometry(flip=0))]
    out = np.zeros((6, 32, 32, 3), np.uint8)
    core.crop_pictures(pictures, range(6), CROP, style(), core.Progress(), out, range(5, -1, -1))
    np.testing.assert_array_equal(out[::-1], pixels_of(files))


def test_a_cancelled_call_tries_no_file(core, rng):
    (progress := core.Progress()).cancel()
    files = [jpegs.any_photo(rng, 9, 9)]
    assert core.decode_jpegs(files, [0], CROP, style(), True, NO_LIMITS, progress)[0] == []


def test_another_thread_sees_the_progress_and_can_cancel(core, rng):
    """The call would take seconds, and is cancelled once it is seen to be under way."""
    files, progress = [jpegs.encoded(np.zeros((2000, 2000), np.uint8))] * 2000, core.Progress()
    out, geometry = np.zeros((1, 1, 1, 3), np.uint8), Geometry((1, 1), "random", resize=2000)
    arguments = files, [0] * 2000, geometry, style(), True, NO_LIMITS, progress, out, [0] * 2000
    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(core.decode_jpegs, *arguments)
        while progress.file == 0 and not call.done():
            time.sleep(0.001)
        progress.cancel()
        statuses = call.result()[0]
    assert 0 < len(statuses) < 2000
    assert set(statuses) <= {Status.DONE, Status.CANCELLED}


def test_a_call_stops_early_to_bound_its_memory(core):
    files = [jpegs.encoded(np.zeros((4000, 4000), np.uint8))] * 9
    arguments = files, [0] * 9, Geometry(), style(), True, NO_LIMITS, core.Progress()
    statuses, _, pictures, _ = core.decode_jpegs(*arguments)
    assert set(statuses) == {Status.DONE}
    assert sum(each.nbytes for each in pictures.values()) < 2**28


def test_a_call_stops_early_for_progressive_files_even_if_they_are_reduced(core):
    files = [jpegs.encoded(np.zeros((4000, 4000), np.uint8), progressive=True)] * 9
    arguments = files, [0] * 9, Geometry(resize=8), style(), True, NO_LIMITS, core.Progress()
    assert core.decode_jpegs(*arguments)[0] == [Status.DONE] * 5
