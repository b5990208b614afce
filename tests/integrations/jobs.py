"""Starts `torchrun` jobs on loopback, and makes their data."""

import contextlib
import itertools
import os
import socket
import subprocess
import sys
from pathlib import Path

import psutil

from tests.making import jpeg, write_tar

ROOT = Path(__file__).parents[2]
LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"
LAUNCH = "import {modules}, torch.distributed.run; gc.freeze(); torch.distributed.run.main()"


def write_shards(folder, sizes, corrupt=()):
    """Write shards in which each sample's label is its number, and return their folder."""
    folder.mkdir()
    numbers = itertools.count()
    for shard, size in enumerate(sizes):
        members = {}
        for number in itertools.islice(numbers, size):
            members[f"{number}.jpg"] = b"no picture" if number in corrupt else jpeg(number)
            members[f"{number}.cls"] = str(number)
        write_tar(folder / f"{shard}.tar", members)
    return folder


def torchrun(ranks, script, folder, *arguments, preload=()):
    """Run a script on each rank, in a folder. Return the exit status and the output.

    Imports take most of a job's time. With `preload`, torchrun imports those modules once, and
    forks the ranks.
    """
    port = _reserved_port()
    command = [
        *(sys.executable, "-c", LAUNCH.format(modules=", ".join(["gc", *preload]))),
        *(f"--nproc-per-node={ranks}", "--master-addr=127.0.0.1"),
        f"--master-port={port.getsockname()[1]}",
        *(("--start-method=fork", "--run-path") if preload else ()),
        *(ROOT / script, *arguments),
    ]
    environment = os.environ | {
        "CUDA_VISIBLE_DEVICES": "",
        "GLOO_SOCKET_IFNAME": LOOPBACK,
        "HF_HUB_OFFLINE": "1",
        "MMLOAD_CACHE_DIR": str(folder / "cache"),
        "OMP_NUM_THREADS": "1",
        "PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "examples")]),
    }
    log = folder / "output.txt"
    with log.open("w") as file:
        job = psutil.Popen(
            command, cwd=folder, env=environment, stdout=file, stderr=subprocess.STDOUT
        )
    try:
        return job.wait(timeout=110), log.read_text()
    finally:
        _kill(job)
        port.close()


def _kill(job):
    # Each rank has a session of its own, so a signal to the job's group would miss them.
    with contextlib.suppress(psutil.NoSuchProcess):
        for process in [*job.children(recursive=True), job]:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        job.wait()


def _reserved_port():
    """Return a socket that keeps other tests off its port, while torch may still listen there."""
    held = socket.socket()
    held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    held.bind(("127.0.0.1", 0))
    return held
