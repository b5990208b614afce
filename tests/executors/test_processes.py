"""A loader with helper processes gives what one with threads gives.

Helpers take seconds to start, so most tests share one loader, and steer it through its rows.
"""

import gc
import importlib.util
import os
import signal
import sys
import threading
from pathlib import Path

import psutil
import pytest
import torch
from PIL import ImageFile
from torchvision.transforms import v2

import mmload
from tests.making import jpeg, run_script, write_files
from tests.watching import IS_FREE_THREADED, PATIENCE, Threads, eventually, when_logged


def make_loader(folder, orders, **options):
    class Refusal(Exception):
        def __init__(self, code, *, text):
            super().__init__(f"{code}: {text}")

    def obey(sample, rng):
        order = orders.get(sample["key"])
        if order == "raise":
            raise Refusal(7, text="no") from KeyError("why")
        if isinstance(order, Path):  # Stall until that file exists.
            eventually(order.exists)
        if order == "die":
            os.kill(os.getpid(), signal.SIGKILL)
        if callable(order):
            raise LookupError(order())
        return sample | {
            "pid": os.getpid(),
            "noise": rng.random(),
            "half": torch.ones(9).bfloat16(),
            "quarter": torch.ones(9).to(torch.float8_e4m3fn),
        }

    jitter = v2.Compose([v2.RandomResizedCrop(96), v2.ColorJitter(0.4), lambda image: image + 1])
    fields = {
        "image": mmload.Image(size=160, crop="random_resized", flip=True),
        "view": mmload.Image(transform=jitter),
        "label": mmload.Label(),
        "key": mmload.Key(),
        "valid": mmload.Valid(),
    }
    options = {"on_error": "replace", "stall_warning": 0.25, "transform": obey} | options
    return mmload.Loader(mmload.Dataset(folder), fields, batch_size=4, shuffle=True, **options)


def assert_same(got, expected):
    assert [batch.pop("key") for batch in got] == [batch.pop("key") for batch in expected]
    for batch in got + expected:
        batch.pop("pid", None)
    torch.testing.assert_close(got, expected, rtol=0, atol=0)


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def pids_in(batches):
    return {pid for batch in batches for pid in batch["pid"].tolist()}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    files = {f"{number % 3}/{number}.jpg": jpeg(number) for number in range(30)}
    return write_files(tmp_path_factory.mktemp("photos"), files | {"0/bad.jpg": b"not a picture"})


@pytest.fixture(scope="module")
def shared(folder):
    with make_loader(folder, orders := {}, processes=2, threads=4) as loader:
        yield loader, orders


@pytest.fixture
def loader(shared):
    shared[1].clear()
    shared[0].set_epoch(0)
    return shared[0]


def test_batches_are_those_of_threads(loader, folder):
    with make_loader(folder, {}, threads=0) as reference:
        assert_same([*loader, *loader], [*reference, *reference])


def test_the_same_helpers_serve_each_epoch(loader):
    first, second = pids_in(loader), pids_in(loader)
    assert first == second
    assert len(first - {os.getpid()}) == 2


def test_a_state_resumes_in_helpers(loader, folder):
    with make_loader(folder, {}, threads=0) as reference:
        batches = iter(reference)
        next(batches)
        loader.load_state_dict(reference.state_dict())
        assert_same(list(loader), list(batches))
    loader.set_epoch(5)


def test_failures_and_work_are_counted(loader, caplog):
    before = loader.stats()
    list(loader)
    after = loader.stats()
    assert (after.skipped - before.skipped, after.samples - before.samples) == (1, 30)
    assert "0/bad" in caplog.text
    assert {stage.name: stage.concurrency for stage in after.stages}["decode"] == 4


def test_a_trace_shows_the_helpers_work(loader, tmp_path):
    with loader.trace(tmp_path / "trace.json"):
        list(loader)
    assert '"decode"' in (tmp_path / "trace.json").read_text()


def test_an_exception_arrives_as_itself_and_the_helpers_live_on(loader, shared):
    shared[1]["1/4"] = "raise"
    with pytest.raises(Exception, match="7: no") as caught:
        list(loader)
    assert type(caught.value).__name__ == "Refusal"
    assert isinstance(caught.value.__cause__, KeyError)
    assert "'1/4'" in caught.value.__notes__[0]
    shared[1].clear()
    assert len(list(loader)) == len(loader)


def test_an_unfinished_loop_does_not_hold_up_the_next(loader):
    unfinished = iter(loader)
    next(unfinished)
    assert len(list(loader)) == len(loader)


def called_in_a_helper(shared, function):
    loader, orders = shared
    orders["1/4"] = function
    with pytest.raises(LookupError) as caught:
        list(loader)
    return caught.value.args[0]


def test_a_class_comes_back_untouched(loader, shared):
    class Batch:
        def to(self):
            pass

    method = Batch.to
    assert type(called_in_a_helper(shared, Batch)) is Batch
    assert Batch.to is method


def test_helpers_follow_the_scripts_settings(loader, shared, tmp_path, monkeypatch):
    list(loader)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    settings = called_in_a_helper(shared, lambda: (os.getcwd(), ImageFile.LOAD_TRUNCATED_IMAGES))
    assert settings == (os.getcwd(), True)


def test_a_module_that_no_import_finds_is_sent(loader, shared, tmp_path, monkeypatch):
    (path := tmp_path / "hidden_away.py").write_text("def answer(): return 42")
    spec = importlib.util.spec_from_file_location(path.stem, path)
    monkeypatch.setitem(sys.modules, path.stem, module := importlib.util.module_from_spec(spec))
    spec.loader.exec_module(module)
    assert called_in_a_helper(shared, module.answer) == 42


def test_a_stall_is_logged_in_the_parent(loader, shared, tmp_path):
    shared[1]["1/4"] = logged = tmp_path / "logged"
    with when_logged(lambda: "on sample '1/4'" in log[-1] and logged.touch()) as log:
        list(loader)
    assert any("on sample '1/4'" in message and "in obey" in message for message in log)


def test_kept_views_are_not_overwritten_and_keep_no_file_open(loader):
    kept = [(batch["image"][1], batch["image"][1].clone()) for batch in loader]
    files = psutil.Process().num_fds()
    kept += [(batch["image"], batch["image"].clone()) for _ in range(4) for batch in loader]
    assert all(torch.equal(view, copy) for view, copy in kept)
    assert psutil.Process().num_fds() <= files


def test_shared_memory_is_reused(loader):
    def slabs():
        for _ in range(3):
            next(iter(loader))
            for _ in loader:
                pass
        gc.collect()
        return sum("memfd:mmload" in each.path for each in psutil.Process().memory_maps(False))

    assert max(slabs() for _ in range(3)) < 50


def test_a_dead_helper_is_an_error_and_the_next_loop_has_new_ones(folder):
    started = Threads()
    with make_loader(folder, orders := {}, processes=2) as loader:
        batches = list(loader)
        copies = [batch["image"].clone() for batch in batches]
        orders["1/4"] = "die"
        with pytest.raises(mmload.Error, match=r"Helper process \d+ died"):
            list(loader)
        orders.clear()
        assert not pids_in([next(iter(loader))]) & pids_in(batches)
    assert eventually(lambda: not any(map(is_alive, pids_in(batches))))
    assert started.end()
    assert all(torch.equal(b["image"], copy) for b, copy in zip(batches, copies, strict=True))


def test_the_memory_cache_serves_helpers(folder):
    cache = mmload.Cache(memory="50MB")
    with make_loader(folder, {}, processes=1, cache=cache) as loader:
        with make_loader(folder, {}, threads=0) as reference:
            assert_same([*loader, *loader], [*reference, *reference])
        assert loader.stats().memory_hits >= 60


def test_work_that_cannot_be_sent_is_a_clear_error(folder):
    lock = threading.Lock()
    with pytest.raises(mmload.Error, match="processes=0"):
        list(make_loader(folder, {}, processes=1, transform=lambda sample: lock and sample))


@pytest.mark.parametrize("death", [signal.SIGTERM, signal.SIGKILL], ids=lambda each: each.name)
@pytest.mark.slow
def test_an_unguarded_script_works_and_its_helpers_die_with_it(death):
    result = run_script(
        """
        import os, sys, mmload
        print("top", flush=True)
        rows = mmload.Dataset([{"n": n} for n in range(8)])
        fields = {"n": mmload.Value(transform=lambda n: os.getpid())}
        loader = mmload.Loader(rows, fields, processes=2)
        print(*{batch["n"].item() for batch in loader}, flush=True)
        os.kill(os.getpid(), int(sys.argv[1]))
        """,
        str(death.value),
    )
    assert result.returncode == -death
    top, *pids = result.stdout.split()  # This waited for every holder of the pipe to end.
    assert (top, len(pids), result.stderr) == ("top", 2, "")
    assert eventually(lambda: not any(is_alive(int(pid)) for pid in pids))


@pytest.mark.slow
def test_helpers_suit_a_script_with_socket_timeouts_prints_and_a_caught_error():
    result = run_script(
        """
        import contextlib, gc, socket, sys, psutil, mmload, mmload.pipeline.scheduler
        mmload.pipeline.scheduler._JOIN_SECONDS = 10  # As `patient_closing` does.
        gc.disable()
        socket.setdefaulttimeout(0.01)
        rows = mmload.Dataset([{"n": n} for n in range(8)])
        fields = {"n": mmload.Value(transform=lambda n: print(n) or 1 / (7 - n))}
        with contextlib.suppress(ZeroDivisionError):
            list(mmload.Loader(rows, fields, processes=2, threads=2))
        assert not psutil.wait_procs(psutil.Process().children(), int(sys.argv[1]))[1]
        """,
        PATIENCE if IS_FREE_THREADED else 0,  # There, another thread may free the loader later.
    )
    assert (sorted("".join(result.stdout.split())), result.stderr) == (list("01234567"), "")


@pytest.mark.slow
def test_an_exit_in_mid_loop_is_quiet_and_has_the_scripts_status():
    result = run_script(
        """
        import sys, time, mmload
        rows = mmload.Dataset([{"n": n} for n in range(8)])
        fields = {"n": mmload.Value(transform=lambda n: n and time.sleep(60))}
        next(batches := iter(mmload.Loader(rows, fields, processes=1)))
        sys.exit(3)
        """
    )
    assert (result.returncode, result.stderr) == (3, "")
