import contextlib
import json
import os
import tempfile
import time
from pathlib import Path

import pytest

import mmload
from tests.watching import PATIENCE, pauses


@pytest.fixture(scope="session")
def cache_folders(tmp_path_factory):
    """The parent of all tests' caches. `mktemp` for each would list every earlier test's folder."""
    return tmp_path_factory.mktemp("caches")


@pytest.fixture(autouse=True)
def cache_folder(cache_folders, monkeypatch):
    """Keep each test's shard indexes out of the user's cache, and out of other tests."""
    folder = Path(tempfile.mkdtemp(dir=cache_folders))
    monkeypatch.setenv("MMLOAD_CACHE_DIR", str(folder))
    return folder


@pytest.fixture
def patient_closing(monkeypatch):
    """Make closing wait for its threads even on a busy machine, where they would seem stuck."""
    monkeypatch.setattr("mmload.pipeline.scheduler._JOIN_SECONDS", PATIENCE)


@pytest.fixture
def long_pauses(monkeypatch):
    """Make each `pause` a minute long in the stats, so that no wait for a core can rival it."""
    clock, before = time.perf_counter, len(pauses)
    monkeypatch.setattr(time, "perf_counter", lambda: clock() + 60 * (len(pauses) - before))


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("there is no CUDA GPU")
    if item.get_closest_marker("download") and os.environ.get("MMLOAD_DOWNLOADS") != "1":
        pytest.skip("it downloads a model, and MMLOAD_DOWNLOADS is not 1")
    if item.get_closest_marker("ray") and os.environ.get("MMLOAD_TEST_RAY") != "1":
        pytest.skip("it starts Ray, which only .ci/ray may do")


def pytest_generate_tests(metafunc):
    """Run a test marked `corpus(prefix)` once for each such file, with its expected `facts`."""
    if marker := metafunc.definition.get_closest_marker("corpus"):
        facts = [each for each in _corpus_facts() if each["path"].startswith(marker.args[0])]
        absent = [pytest.param(None, marks=pytest.mark.skip(reason="MMLOAD_CORPUS is not set"))]
        metafunc.parametrize("facts", facts or absent, ids=lambda each: each and each["path"])


def _corpus_facts():
    """Return the lines of `expected.jsonl`, each with its file's full path as `file`."""
    if not (folder := os.environ.get("MMLOAD_CORPUS")):
        return []
    lines = map(json.loads, Path(folder, "expected.jsonl").read_text().splitlines())
    return [facts | {"file": Path(folder, facts["path"])} for facts in lines]


@pytest.fixture
def numbers():
    """Makes loaders whose samples are `{"n": 0}`, `{"n": 1}` and so on, and closes them.

    The samples in `bad` fail with a `SampleError`.
    """

    def make(count, *, bad=(), fields=None, **options):
        rows = [{"other" if number in bad else "n": number} for number in range(count)]
        fields = {"n": mmload.Value("n"), **(fields or {})}
        return loaders.enter_context(mmload.Loader(mmload.Dataset(rows), fields, **options))

    with contextlib.ExitStack() as loaders:
        yield make


@pytest.fixture(params=[0, 3])
def threads(request):
    """A loader's `threads=`: in the caller, and on workers."""
    return request.param


@pytest.fixture(scope="session")
def ray_cluster():
    """A Ray head with four CPUs, of which this process is the driver. Mark the test `ray`."""
    from benchmarks.harness import private_ray

    with private_ray.cluster(cpus=4) as cluster:
        yield cluster
