"""A rank's share of a machine with 64 cores, under each launcher."""

import os

import pytest

import mmload
from mmload.pipeline import machine
from mmload.testing.makers.datasets import write_files

torch = pytest.importorskip("torch")

LAUNCHERS = ("SLURM_", "OMPI_", "LOCAL_", "MASTER_", "WORLD_", "TORCHELASTIC_")
TORCHRUN = {"TORCHELASTIC_RUN_ID": "x", "LOCAL_WORLD_SIZE": 4}
LIGHTNING = {"LOCAL_RANK": 0, "WORLD_SIZE": 16, "MASTER_ADDR": "node-0"}
SRUN = {"SLURM_STEP_TASKS_PER_NODE": "4(x2),2", "SLURM_CPUS_ON_NODE": 32, "SLURM_LOCALID": 0}
ONE_TASK = SRUN | {"SLURM_STEP_TASKS_PER_NODE": 1}
SBATCH = {"ENVIRONMENT": "BATCH", "SLURM_TASKS_PER_NODE": 8, "SLURM_LOCALID": 0}
MPIRUN = {"OMPI_COMM_WORLD_LOCAL_SIZE": 4}


@pytest.fixture
def launch(monkeypatch, tmp_path):
    """Sets up a rank's variables, affinity, launcher's affinity, GPUs and cgroup files."""

    def launch(variables, own=64, launchers=64, gpus=0, cgroup="0::/", files=None):
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))
        monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(launchers if pid else own))
        monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
        files = {"own": cgroup} | (files or {})
        write_files(tmp_path, {name: f"{text}\n".encode() for name, text in files.items()})

    for name in [name for name in os.environ if name.startswith(LAUNCHERS)]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(machine, "_CGROUP", tmp_path)
    monkeypatch.setattr(machine, "_OWN_CGROUPS", tmp_path / "own")
    return launch


CASES = {
    "alone": ({}, {}, 64),
    "a variable that is no number": ({"LOCAL_WORLD_SIZE": "auto"}, {}, 64),
    "jobs that never meet": ({"WORLD_SIZE": 16}, {}, 64),
    "torchrun": (TORCHRUN, {}, 16),
    "torchrun under taskset": (TORCHRUN, {"own": 8, "launchers": 8}, 2),
    "torchrun that binds": (TORCHRUN, {"own": 32}, 16),
    "Lightning on one machine": (LIGHTNING | {"MASTER_ADDR": "127.0.0.1"}, {"gpus": 1}, 4),
    "Lightning on two machines": (LIGHTNING, {"gpus": 8}, 8),
    "one rank on each machine": (LIGHTNING, {}, 64),
    "srun": (SRUN, {"own": 32}, 8),
    "srun that binds": (SRUN, {"own": 8}, 8),
    "srun that confines nothing": (SRUN, {}, 8),
    "srun on the last node": (SRUN | {"SLURM_NODEID": 2}, {"own": 32}, 16),
    "srun and a copied count": (SRUN | {"LOCAL_WORLD_SIZE": 4}, {"own": 8}, 8),
    "srun torchrun": (ONE_TASK | TORCHRUN, {"own": 32, "launchers": 32}, 8),
    "srun of several torchruns": (SRUN | TORCHRUN, {"own": 8, "launchers": 8}, 2),
    "srun of Lightning's launcher": (ONE_TASK | LIGHTNING | {"SLURM_NNODES": 4}, {"own": 32}, 8),
    "a batch script alone": (SBATCH, {"own": 8}, 8),
    "mpirun": (MPIRUN, {}, 16),
    "mpirun that binds to cores": (MPIRUN, {"own": 16}, 16),
    "mpirun that binds to sockets": (MPIRUN, {"own": 32}, 16),
    "mpirun in a container": (MPIRUN, {"own": 8, "launchers": 8}, 2),
}


@pytest.mark.parametrize("case", CASES)
def test_a_rank_gets_its_share_of_the_cores(launch, case):
    variables, facts, cores = CASES[case]
    launch(variables, **facts)
    assert machine.usable_cores() == cores


@pytest.mark.parametrize(("gpus", "cores"), [(0, 8), (4, 16)])
def test_spawned_ranks_are_known_from_their_process_group(launch, monkeypatch, gpus, cores):
    launch({}, gpus=gpus)
    monkeypatch.setattr(torch.distributed, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.distributed, "get_world_size", lambda: 8)
    assert machine.usable_cores() == cores


CGROUPS = {
    "a container": ("0::/unseen", {"cpu.max": "750000 100000", "memory.max": 8000}),
    "Slurm's job": (
        "0::/job_7/step_0/task_1",
        {"job_7/cpu.max": "800 100", "job_7/memory.max": 8000, "job_7/step_0/memory.max": "max"},
    ),
    "Slurm's task": (
        "0::/job_7/task_1",
        {"job_7/task_1/cpu.max": "200 100", "job_7/task_1/memory.max": 2000},
    ),
    "version 1": (
        "4:memory:/job_7/step_0\n2:cpu,cpuacct:/job_7",
        {
            "cpu/cpu.cfs_quota_us": -1,
            "cpu/cpu.cfs_period_us": 100,
            "cpu/job_7/cpu.cfs_quota_us": 800,
            "cpu/job_7/cpu.cfs_period_us": 100,
            "memory/job_7/memory.limit_in_bytes": 8000,
        },
    ),
}


@pytest.mark.parametrize("case", CGROUPS)
def test_the_limits_of_every_cgroup_around_a_rank_count(launch, case):
    cgroup, files = CGROUPS[case]
    launch(SRUN, cgroup=cgroup, files=files)
    assert (machine.usable_cores(), sum(machine.memory())) == (2, 2000)


def test_the_ranks_that_one_task_starts_share_its_cgroup(launch):
    launch(ONE_TASK | TORCHRUN, cgroup="0::/task_0", files={"task_0/cpu.max": "800 100"})
    assert machine.usable_cores() == 2


def test_a_loader_made_before_its_launcher_starts_takes_its_share(launch):
    launch({})
    dataset, fields = mmload.Dataset([{"n": 0}]), {"n": mmload.Value()}
    with mmload.Loader(dataset, fields, transform=dict, processes=0, world_size=1) as loader:
        launch(LIGHTNING | {"MASTER_ADDR": "localhost"})
        list(loader)
        assert {each.name: each.concurrency for each in loader.stats().stages}["decode"] == 4
