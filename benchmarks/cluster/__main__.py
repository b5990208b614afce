"""Train on two nodes, cut the storage's link, kill a node, and resume on the other.

Four network namespaces stand for the machines: two torchrun nodes with separate cache folders, an
S3 server, and Ray's workers. The job runs once on the nodes' own threads and once on Ray. It exits
1 unless every sample comes once in each epoch, and each step equals that of an undisturbed run.
It needs iproute2, and root or user namespaces.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks import harness
from benchmarks.cluster import storage
from benchmarks.cluster.network import HOSTS, Network, enter_namespaces
from benchmarks.cluster.train import GLOBAL_BATCH_SIZE, STEPS_PER_EPOCH, load_checkpoint
from benchmarks.harness import private_ray
from benchmarks.harness.waiting import PATIENCE, wait_for_output, wait_until
from benchmarks.soak import data
from benchmarks.soak.ledger import Ledger

NODES = ("first", "second")
ENDLESS = 10**6  # Epochs.

History = list[list[list[str]]]


class Job:
    """One training job, which may be started again from its checkpoint."""

    def __init__(self, network: Network, name: str, ranks: int, ray: Path | None = None) -> None:
        self.name = name
        self._network = network
        self._checkpoint = network.folder / f"{name}.json"
        self._ranks = ranks
        self._ray = ray
        self._launchers: list[subprocess.Popen[bytes]] = []

    @property
    def history(self) -> History:
        return load_checkpoint(self._checkpoint)["history"]

    def start(self, nodes: tuple[str, ...], epochs: int) -> None:
        self._launchers = [self._launch(nodes, host, epochs) for host in nodes]

    def wait_for_steps(self, count: int) -> None:
        def has_them() -> bool:
            if any(launcher.poll() is not None for launcher in self._launchers):
                raise RuntimeError("A node's torchrun has ended.")
            return len(self.history) >= count

        wait_until(has_them, f"step {count}")

    def wait_for_end(self) -> bool:
        """Tell whether all nodes succeeded."""
        return {launcher.wait(PATIENCE) for launcher in self._launchers} == {0}

    def _launch(self, nodes: tuple[str, ...], host: str, epochs: int) -> subprocess.Popen[bytes]:
        command = [
            *(sys.executable, "-m", "torch.distributed.run", f"--master-addr={HOSTS[nodes[0]]}"),
            *(f"--nnodes={len(nodes)}", f"--node-rank={nodes.index(host)}"),
            *(f"--nproc-per-node={self._ranks}", "-m", "benchmarks.cluster.train"),
            *(self._checkpoint, f"--host={host}", f"--epochs={epochs}"),
            *([f"--ray={self._ray}"] if self._ray else []),
        ]
        return self._network.start(host, command, {"OMP_NUM_THREADS": "1"})


def start_service(network: Network, host: str, command: list[Any], ready: str) -> None:
    """Start a program, and wait until it prints `ready`."""
    wait_for_output(network.start(host, command), network.log(host), ready)


def start_ray(network: Network, ranks: int) -> Path:
    """Start a cluster whose only CPUs are on the workers' host. Return its folder."""
    folder = network.folder / "ray"
    for host in ("workers", *NODES):
        cpus, head = (ranks, None) if host == "workers" else (0, HOSTS["workers"])
        command = private_ray.start_command(folder, HOSTS[host], cpus=cpus, head=head)
        start_service(network, host, command, private_ray.READY)
    return folder


def run_through_failures(network: Network, job: Job, outage: float) -> None:
    def say(event: str) -> None:
        print(f"{job.name}, {len(job.history)} steps saved: {event}", flush=True)

    job.start(NODES, ENDLESS)
    job.wait_for_steps(STEPS_PER_EPOCH // 2)
    network.unplug("storage")
    say("the storage's link is cut")
    time.sleep(outage)
    network.plug_in("storage")
    say(f"it is back after {outage:g} s")
    # More steps than any loader can have fetched ahead.
    job.wait_for_steps(len(job.history) + 3 * STEPS_PER_EPOCH)
    network.kill(NODES[1])
    job.wait_for_end()
    say("the second node was killed")
    job.start(NODES[:1], len(job.history) // STEPS_PER_EPOCH + 2)
    if not job.wait_for_end():
        raise RuntimeError("The resumed job failed.")
    say("the first node has finished alone")


def misses_in(job: Job, undisturbed: History, expected: dict[str, bytes]) -> list[str]:
    ledger, history = Ledger(expected), job.history
    for start in range(0, len(history), STEPS_PER_EPOCH):
        samples = [sample for step in history[start : start + STEPS_PER_EPOCH] for sample in step]
        ledger.add((key, bytes.fromhex(digest)) for key, digest, _ in samples)
        skipped = STEPS_PER_EPOCH * GLOBAL_BATCH_SIZE - len(samples)
        ledger.end_epoch(f"{job.name}, epoch {ledger.epochs}", skipped)
    if differing := [n for n, step in enumerate(history) if [step] != undisturbed[n : n + 1]]:
        return [*ledger.misses, f"{job.name}: steps {differing} differ from an undisturbed run's"]
    return ledger.misses


def check(network: Network, executors: list[str], ranks: int, outage: float) -> bool:
    data.build(root := network.folder / "data")
    server = [sys.executable, "-m", storage.__name__, root / "shards"]
    start_service(network, "storage", server, storage.READY)
    jobs = []
    for name in executors:
        ray = start_ray(network, len(NODES) * ranks) if name == "ray" else None
        jobs.append(Job(network, name, ranks, ray))
        run_through_failures(network, jobs[-1], outage)
    undisturbed = Job(network, "undisturbed", ranks=1)
    undisturbed.start(NODES[:1], max(len(job.history) for job in jobs) // STEPS_PER_EPOCH)
    undisturbed.wait_for_end()
    expected = data.expected(root)
    misses = [miss for job in jobs for miss in misses_in(job, undisturbed.history, expected)]
    for miss in misses:
        print("MISS", miss)
    if not misses:
        print("ok   every sample came once in each epoch, in the same steps as on one rank")
    return not misses


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cluster", description=__doc__)
    parser.add_argument("--outage", type=float, default=60, help="seconds (default: %(default)s)")
    parser.add_argument("--ranks", type=int, choices=(1, 2, 4), default=2, help="on each node")
    parser.add_argument("--only", choices=("threads", "ray"), help="where samples are decoded")
    arguments = harness.parse(parser, outage=2, ranks=1)
    enter_namespaces()
    executors = [arguments.only] if arguments.only else ["threads", "ray"]
    # Ray's sockets need a short path.
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as folder:
        network = Network(Path(folder))
        try:
            return 0 if check(network, executors, arguments.ranks, arguments.outage) else 1
        except (RuntimeError, TimeoutError, subprocess.TimeoutExpired):
            for host in filter(lambda host: network.log(host).exists(), HOSTS):
                print(f"The log of {host!r} ends:\n{network.log(host).read_text()[-6000:]}")
            raise
        finally:
            for host in HOSTS:
                network.kill(host)


if __name__ == "__main__":
    sys.exit(main())
