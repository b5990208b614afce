"""A pool of worker threads.

`ThreadPoolExecutor` will not do: at exit it waits for stuck work without end. These threads are
daemons, which their scheduler joins with a deadline.
"""

import contextlib
import queue
import sysconfig
import threading
from collections.abc import Callable

from mmload.pipeline.current_gpu import use_gpu

Job = Callable[[], None]

#: The longest that an idle thread sleeps. A free-threaded Python may free an object only when the
#: thread that made it next runs, and that object may be a batch, or an error that holds a loader.
LONGEST_SLEEP = 0.25 if sysconfig.get_config_var("Py_GIL_DISABLED") else None


class Workers:
    """A pool of up to `count` threads that take jobs in order. Any thread may call any method.

    Jobs report their own results and must not raise.

    Attributes:
        gpu: The current CUDA device for the jobs that start from now on.
    """

    def __init__(self, name: str, count: int, prepare: Job | None, gpu: int | None) -> None:
        self.gpu = gpu
        self.threads: list[threading.Thread] = []
        self._name = name
        self._count = count
        self._prepare = prepare
        self._jobs: queue.SimpleQueue[Job | None] = queue.SimpleQueue()
        # Reentrant, because the garbage collector may stop a dropped owner from inside any call.
        self._lock = threading.RLock()
        self._unfinished = 0
        self._stopped = False

    def submit(self, job: Job) -> None:
        """Queue a job, and start another thread if all are busy. After `stop`, jobs are dropped."""
        with self._lock:
            if self._stopped:
                return
            self._unfinished += 1
            self._start_threads()
            self._jobs.put(job)

    def resize(self, count: int) -> None:
        """Allow another number of threads. Those that are too many end after their next job."""
        with self._lock:
            self._count = count
            if not self._stopped:
                self._start_threads()

    def stop(self) -> None:
        """Let each thread end after its current job."""
        with self._lock:
            self._stopped = True
            for _ in range(len(self.threads) + 1):  # One more may be starting.
                self._jobs.put(None)

    def _start_threads(self) -> None:
        while len(self.threads) < min(self._unfinished, self._count) and not self._stopped:
            name = f"mmload-{self._name}-{len(self.threads)}"
            thread = threading.Thread(target=self._work, name=name, daemon=True)
            thread.start()
            self.threads.append(thread)

    def _work(self) -> None:
        if self._prepare:
            self._prepare()
        gpu = None
        while job := self._next_job():
            if gpu != self.gpu:
                use_gpu(gpu := self.gpu)
            if not self._stopped:
                job()
            del job  # An idle thread must not keep the last item alive.
            with self._lock:
                self._unfinished -= 1
                if len(self.threads) > self._count and not self._stopped:
                    self.threads.remove(threading.current_thread())
                    return

    def _next_job(self) -> Job | None:
        while True:
            with contextlib.suppress(queue.Empty):
                return self._jobs.get(timeout=LONGEST_SLEEP)
