"""Starts Ray so that it contacts nothing outside the machine. Tests and benchmarks must use this.

Left alone, Ray routes towards a public address to learn its own, asks the clouds' metadata
addresses, and reports to its makers even that usage statistics are off. The settings here prevent
each of these in one release of Ray, and no other is started. As a second guard, nothing starts
outside a network namespace that has no route out. To run a command in a new one:

    python -m benchmarks.harness.private_ray run COMMAND...
"""

import contextlib
import importlib.metadata
import os
import secrets
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import psutil

from benchmarks.harness.waiting import wait_for_output

LOOPBACK = "127.0.0.1"
PORT = 6379
READY = "Ray runtime started"  # A node prints this once it is up.
RELEASE = "2.61"  # Before raising it, search the new source for outside contacts.

_THIS_MODULE = [sys.executable, "-m", "benchmarks.harness.private_ray"]


def refusal() -> str | None:
    """Say why Ray must not start in this process's network namespace, or return `None`."""
    try:
        is_own = os.readlink("/proc/self/ns/net") != os.readlink("/proc/1/ns/net")
    except OSError:  # Only root may look at the first process.
        is_own = [name for _, name in socket.if_nameindex()] == ["lo"]
    if not is_own:
        return "it shares the machine's network namespace"
    for family in ("-4", "-6"):
        routes = subprocess.check_output(["ip", family, "route"], text=True).split()
        if {"default", "via", "0.0.0.0/0", "::/0"} & {*routes}:
            return "its network namespace has a route out"
    return None


def isolated(*command: str) -> list[str]:
    """Return a command that runs this one in a new network namespace, with loopback alone."""
    unshare = ["unshare", "--net", *["--map-root-user"] * (os.geteuid() != 0)]
    return [*unshare, "sh", "-c", 'ip link set lo up && exec "$@"', "sh", *command]


def environment(folder: Path) -> dict[str, str]:
    """Return the variables that every node and driver needs. `folder` becomes their home."""
    if not (token := folder / ".ray/auth_token").exists():
        token.parent.mkdir(parents=True, exist_ok=True)
        (folder / "ray_bootstrap_config.yaml").write_text("{}")  # Or the head asks for its cloud.
        token.write_text(secrets.token_hex(32))  # The cluster's password.
    return {
        "HOME": str(folder),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "nowhere",  # This is no URL, so no report can be sent.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Ray then never looks for its own address.
        "GRPC_DNS_RESOLVER": "native",  # It finds localhost without a name server.
        "AWS_EC2_METADATA_DISABLED": "true",
    }


def start_command(
    folder: Path, address: str = LOOPBACK, *, cpus: int, head: str | None = None
) -> list[str]:
    """Return the command that runs a node at a numeric `address`, until it is killed.

    The node joins the one at the address `head`, or else is the head itself. All nodes and drivers
    of a cluster share `folder`, whose path must be short. Run the command in the repository's root.
    It checks its namespace and sets `environment` by itself.
    """
    environment(folder)
    as_head = ["--head", f"--port={PORT}", "--include-dashboard=false", f"--temp-dir={folder}"]
    return [
        *(*_THIS_MODULE, "node", str(folder), address),
        *([f"--address={head}:{PORT}"] if head else as_head),
        *(f"--node-ip-address={address}", f"--num-cpus={cpus}", "--block"),
        *("--num-gpus=0", '--resources={"TPU": 0}'),  # A TPU's type is asked of a metadata server.
        *("--disable-usage-stats", f"--object-store-memory={2**30}"),
        *("--min-worker-port=0", "--max-worker-port=0", "--dashboard-agent-listen-port=0"),
    ]


def connect(folder: Path, address: str = LOOPBACK, *, head: str = LOOPBACK) -> None:
    """Make this process a driver, beside the node at `address`. Do not import Ray before."""
    _prepare(folder)
    import ray

    if ray._private.ray_constants.ENABLE_RAY_CLUSTER:
        raise RuntimeError("Ray was imported too early, and would look for its address outside.")
    ray.init(f"{head}:{PORT}", _node_ip_address=address, logging_level="ERROR", log_to_driver=False)


def kill(node: subprocess.Popen[bytes]) -> None:
    """End a node and all its processes at once, as a power cut would."""
    if node.poll() is None:
        root = psutil.Process(node.pid)
        for process in [root, *root.children(recursive=True)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        node.wait()


class Cluster:
    """Nodes on loopback. They all end with the `with` block of `cluster`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.nodes: list[subprocess.Popen[bytes]] = []

    def add_node(self, cpus: int) -> subprocess.Popen[bytes]:
        """Start a node, and wait until it is up. The first one is the head."""
        log = self.folder / f"node-{len(self.nodes)}.log"
        command = start_command(self.folder, cpus=cpus, head=LOOPBACK if self.nodes else None)
        with log.open("wb") as file:
            node = subprocess.Popen(
                command, cwd=Path(__file__).parents[2], stdout=file, stderr=file
            )
        self.nodes.append(node)
        wait_for_output(node, log, READY)
        return node


@contextlib.contextmanager
def cluster(cpus: int) -> Iterator[Cluster]:
    """Start a head with so many CPUs, and make this process its driver for the block."""
    with tempfile.TemporaryDirectory(prefix="ray-", dir="/tmp", ignore_cleanup_errors=True) as name:
        started = Cluster(Path(name))
        try:
            started.add_node(cpus)
            connect(started.folder)
            yield started
        finally:
            if ray := sys.modules.get("ray"):
                ray.shutdown()
            for node in started.nodes:
                kill(node)


def _prepare(folder: Path) -> None:
    if reason := refusal():
        raise RuntimeError(f"Ray must not start in this process, since {reason}. {__doc__}")
    if not (version := importlib.metadata.version("ray")).startswith(f"{RELEASE}."):
        raise RuntimeError(f"Ray {version} may contact other machines. Install ray=={RELEASE}.*")
    os.environ.pop("RAY_ADDRESS", None)
    os.environ.update(environment(folder))


def _run_node(folder: str, address: str, *arguments: str) -> None:
    _prepare(Path(folder))
    from ray._private import ray_constants, services
    from ray.scripts import scripts

    # `ray start` joins no cluster with the setting that keeps it from looking for its address, and
    # without that setting it looks even if the address is given. So this process alone is told the
    # answer, and the processes that it starts keep the setting.
    services.node_ip_address_from_perspective = lambda *_: address
    ray_constants.ENABLE_RAY_CLUSTER = True
    sys.stdout.reconfigure(line_buffering=True)
    scripts.start.main(list(arguments))


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["run", *command]:
            os.execvp("unshare", isolated(*command))
        case ["node", *arguments]:
            _run_node(*arguments)
        case _:
            sys.exit(__doc__)
