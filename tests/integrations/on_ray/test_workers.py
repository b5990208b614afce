"""Ray workers that die, never come, or are set up wrongly."""

import contextlib
import gc
import os
import signal
import time
from unittest import mock

import psutil
import pytest

import mmload
from benchmarks.harness import private_ray
from mmload.testing import make_folder
from tests.integrations.on_ray.batches import assert_equal, local
from tests.making import jpeg, run_script, write_tar
from tests.watching import PATIENCE, eventually

pytestmark = pytest.mark.ray

ROWS = [{"n": n} for n in range(8)]
NUMBER = {"n": mmload.Value("n")}
PID = {"pid": mmload.Value("n", transform=lambda _: os.getpid())}


def wait_until_gone(pid):
    with contextlib.suppress(psutil.NoSuchProcess):
        psutil.Process(pid).wait(PATIENCE)


def test_a_killed_node_costs_no_sample(on_ray, ray_cluster, http_server, tmp_path, caplog):
    members = {f"{n:03}.jpg": jpeg(n) if n % 20 else b"no picture" for n in range(120)}
    server = http_server(write_tar(tmp_path / "a.tar", members).parent)
    data = mmload.Dataset(f"{server.url}/a.tar")
    fields = {"image": mmload.Image(size=96, crop="random"), "valid": mmload.Valid()}
    options = {"batch_size": 4, "shuffle": True, "on_error": "replace", "run_size": "8kB"}
    node = ray_cluster.add_node(cpus=3)
    loader = on_ray(data, fields, workers=2, cpus=3, **options)  # One for each node.
    while next(stage for stage in _stages_after(loader) if stage.name == "decode").concurrency < 6:
        loader.set_epoch(0)
    loader.set_epoch(0)
    got = []
    for step, batch in enumerate(loader):
        got.append(batch)
        if step == 5:
            private_ray.kill(node)
    assert_equal(got, local(data, fields, **options))
    assert "A Ray worker was lost" in caplog.text


def _stages_after(loader):
    list(loader)
    return loader.stats().stages


def test_a_worker_that_dies_in_mid_batch_is_restarted(on_ray, tmp_path):
    def die_once(sample, rng):
        if sample["key"] == "3" and not (mark := tmp_path / "died").exists():
            mark.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return sample

    # The first row is replaced before the worker dies, and must get the same stand-in again.
    data = mmload.Dataset([{"other": 0}, *ROWS[1:]])
    fields = NUMBER | {"key": mmload.Key(), "valid": mmload.Valid()}
    options = {"batch_size": 4, "on_error": "replace", "transform": die_once}
    got = list(on_ray(data, fields, **options))
    assert (tmp_path / "died").exists()
    assert_equal(got, local(data, fields, **options))


def test_a_worker_that_ray_will_not_restart_is_replaced(on_ray, tmp_path):
    def retire_once(number):
        import ray

        if number == 3 and not mark.exists():
            mark.touch()
            ray.kill(ray.get_runtime_context().current_actor, no_restart=True)
            time.sleep(PATIENCE)
        return number

    mark = tmp_path / "retired"
    loader = on_ray(mmload.Dataset(ROWS), {"n": mmload.Value("n", transform=retire_once)})
    assert [batch["n"].item() for batch in loader] == [*range(8)]
    assert mark.exists()


def test_a_sample_that_kills_every_worker_is_named(on_ray):
    fields = {"n": mmload.Value("n", transform=lambda n: os._exit(1) if n == 21 else n)}
    got = []
    with pytest.raises(mmload.Error, match=r"workers in a row were lost .* samples '21'\."):
        got.extend(on_ray(mmload.Dataset([{"n": n} for n in range(60)]), fields, workers=2))
    assert [batch["n"].item() for batch in got] == [*range(21)]


def test_with_no_workers_the_loader_says_so(on_ray):
    with pytest.raises(mmload.Error, match=r"No Ray worker has started in 1 s. Each needs 64 CPUs"):
        list(on_ray(mmload.Dataset(ROWS), NUMBER, cpus=64, timeout=1))


def test_with_some_workers_it_goes_on_and_the_advice_tells(on_ray):
    fields = {"n": mmload.Value("n", transform=lambda n: time.sleep(0.2) or n)}
    loader = on_ray(mmload.Dataset(ROWS), fields, workers=3, cpus=4)
    assert [batch["n"].item() for batch in loader] == [*range(8)]
    assert "only 1 of the 3 workers are running" in loader.stats().advice


def test_closing_frees_a_worker_that_is_stuck(on_ray, caplog):
    fields = {"pid": mmload.Value("n", transform=lambda n: time.sleep(600 * n) or os.getpid())}
    loader = on_ray(mmload.Dataset(ROWS), fields, stall_warning=0.1)
    pid = next(batches := iter(loader))["pid"].item()
    assert eventually(lambda: "has been stuck" in caplog.text)
    loader.close()
    wait_until_gone(pid)
    batches.close()


def test_dropping_the_loader_frees_its_workers(ray_cluster):
    executor = mmload.integrations.ray.RayExecutor(workers=1)
    pid = next(iter(mmload.Loader(mmload.Dataset(ROWS), PID, executor=executor)))["pid"].item()
    gc.collect()
    wait_until_gone(pid)


def test_loaders_share_an_executors_workers_until_the_last_is_closed(ray_cluster):
    executor = mmload.integrations.ray.RayExecutor(workers=1, cpus=4)  # The whole cluster.
    data = mmload.Dataset(ROWS)
    with mmload.Loader(data, PID, executor=executor) as training:
        pid = next(batches := iter(training))["pid"].item()
        with mmload.Loader(data, PID, executor=executor) as validation:
            assert [batch["pid"].item() for batch in validation] == [pid] * 8
        assert [batch["pid"].item() for batch in [*batches, *training]] == [pid] * 15
    wait_until_gone(pid)


def test_a_path_that_workers_cannot_see_is_no_bad_sample(on_ray, tmp_path):
    make_folder(tmp_path / "data")
    with open(tmp_path / "data/000000.jpg", "rb") as file:  # A path of this process alone.
        own = os.dup2(file.fileno(), 900)
    data = mmload.Dataset([{"image": f"/proc/self/fd/{own}"}])
    try:
        with pytest.raises(mmload.Error, match=r"cannot see /proc/self/fd/900, which the loader"):
            list(on_ray(data, {"image": mmload.Image("image")}, on_error="skip"))
    finally:
        os.close(own)


def test_another_version_on_a_worker_is_an_error(on_ray):
    with (
        mock.patch.dict(vars(mmload), __version__="0.0.1"),
        pytest.raises(mmload.Error, match=r"but the loader has mmload 0\.0\.1"),
    ):
        list(on_ray(mmload.Dataset(ROWS), NUMBER))


def test_a_worker_without_mmloads_dependencies_is_an_error(on_ray, tmp_path):
    (tmp_path / "pluggy.py").write_text("raise ImportError('no pluggy here')")
    options = {"runtime_env": {"env_vars": {"PYTHONPATH": str(tmp_path)}}}
    with pytest.raises(mmload.Error, match=r"(?s)A Ray worker cannot start.*no pluggy here"):
        list(on_ray(mmload.Dataset(ROWS), NUMBER, actor_options=options))


def test_a_script_connects_by_itself_and_may_end_in_mid_epoch(ray_cluster):
    script = """
        import mmload

        executor = mmload.integrations.ray.RayExecutor(workers=1)
        data, fields = mmload.Dataset([{"n": 7}] * 99), {"n": mmload.Value()}
        batches = iter(mmload.Loader(data, fields, executor=executor))
        print(next(batches)["n"].item())
    """
    address = f"{private_ray.LOOPBACK}:{private_ray.PORT}"
    # It inherits this process's namespace, and the settings that `private_ray` has made here.
    result = run_script(script, env=os.environ | {"RAY_ADDRESS": address})
    assert (result.returncode, result.stdout) == (0, "7\n")
    assert "Traceback" not in result.stderr


def test_without_a_cluster_none_is_started(on_ray):
    with (
        mock.patch("ray.is_initialized", return_value=False),
        mock.patch("ray.init", side_effect=ConnectionError) as init,
        pytest.raises(mmload.Error, match="found no Ray cluster"),
    ):
        list(on_ray(mmload.Dataset(ROWS), NUMBER))
    assert init.call_args.kwargs["address"] == "auto"


@pytest.mark.parametrize(
    ("options", "message"),
    [({"threads": 0}, "cannot go with executor"), ({"processes": 2}, "Choose one of processes")],
)
def test_options_that_place_the_work_elsewhere_are_refused(on_ray, options, message):
    with pytest.raises(ValueError, match=message):
        on_ray(mmload.Dataset(ROWS), NUMBER, **options)


def test_decoding_on_the_gpu_is_refused(on_ray):
    with (
        mock.patch("torch.cuda.device_count", return_value=1),
        pytest.raises(ValueError, match="leaves executor= nothing to do"),
    ):
        on_ray(mmload.Dataset(ROWS), {"n": mmload.Image("n", size=8, decode="cuda")}, device="cuda")
