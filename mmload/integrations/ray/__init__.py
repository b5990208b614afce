"""Fetching and decoding on a Ray cluster. Ray is imported when a `RayExecutor` is made.

| Module | Runs in | Job |
| --- | --- | --- |
| `pool` | the loader | Has Ray place the workers, and frees them after their last loader |
| `roster` | the loader | Knows which workers are ready for a loop, and how busy they are |
| `executor` | the loader | Sends each job to a worker, and again if that one is lost |
| `grouping` | the loader | Lets small jobs share a call to a worker |
| `shared_reads` | the loader | Gives each read that serves several jobs to one worker |
| `worker` | a worker | Fetches, and runs a `ThreadExecutor` |
| `messages` | both | What they send each other |
"""

import dataclasses
from collections.abc import Mapping
from typing import Any

from mmload import options
from mmload.device.buffers import Buffers
from mmload.errors import needing_extra
from mmload.executors.base import Cluster, Executor, RemoteWork
from mmload.pipeline.meters import Meters
from mmload.storage.storage import Storage

__all__ = ["RayExecutor"]

_OWN_OPTIONS = {"num_cpus", "max_restarts", "max_task_retries", "name", "lifetime"}


@dataclasses.dataclass(frozen=True)
class RayExecutor(Cluster):
    """Workers on a Ray cluster that fetch and decode a loader's batches. Pass it as `executor=`.

    The workers start in a loader's first loop. Loaders that are given the same `RayExecutor` share
    them, and the last of those loaders to be closed or dropped frees them. If `ray.init` has not
    been called, the loader connects to a cluster that is running already. It never starts one.

    Args:
        workers: How many workers to ask for. The loader goes on with those that it gets.
        cpus: The CPUs that Ray reserves for each worker, and so its decoding threads.
        timeout: The seconds that a loop may have no worker at all, before it raises `Error`.
        actor_options: Further options for Ray's actors, such as `resources` or `runtime_env`.
    """

    workers: int
    cpus: float = 1
    _: dataclasses.KW_ONLY
    timeout: float = 60.0
    actor_options: Mapping[str, Any] | None = dataclasses.field(default=None, repr=False)

    def __post_init__(self) -> None:
        options.integer("workers", self.workers)
        options.positive("cpus", self.cpus)
        options.positive("timeout", self.timeout)
        if not isinstance(self.actor_options, Mapping | None):
            raise TypeError("actor_options must be a dict, as in {'resources': {'decoder': 1}}.")
        if own := sorted(_OWN_OPTIONS.intersection(self.actor_options or ())):
            raise ValueError(f"actor_options has {own[0]!r}, which the loader decides. Remove it.")
        with needing_extra("ray"):
            import ray  # noqa: F401

    def _executor(
        self, work: RemoteWork, storage: Storage, meters: Meters, buffers: Buffers
    ) -> Executor:
        from mmload.integrations.ray.executor import ActorExecutor

        return ActorExecutor(self, work, storage, meters, buffers)
