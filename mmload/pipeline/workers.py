"""Worker threads.

`ThreadPoolExecutor` will not do: at exit it waits for stuck work without end. These threads are
daemons, which their scheduler joins with a deadline.
"""

import queue
import threading
from collections.abc import Callable

Job = Callable[[], None]


class Workers:
    """Up to `count` threads that take jobs in order. Any thread may call any method.

    Jobs report their own results and must not raise.
    """

    def __init__(self, name: str, count: int, prepare: Job | None) -> None:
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
            if len(self.threads) < min(self._unfinished, self._count):
                name = f"mmload-{self._name}-{len(self.threads)}"
                thread = threading.Thread(target=self._work, name=name, daemon=True)
                thread.start()
                self.threads.append(thread)
            self._jobs.put(job)

    def stop(self) -> None:
        """Let each thread end after its current job."""
        with self._lock:
            self._stopped = True
            for _ in range(self._count):
                self._jobs.put(None)

    def _work(self) -> None:
        if self._prepare:
            self._prepare()
        while job := self._jobs.get():
            if not self._stopped:
                job()
            del job  # An idle thread must not keep the last item alive.
            with self._lock:
                self._unfinished -= 1
