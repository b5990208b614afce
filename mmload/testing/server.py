"""The base class of the HTTP and S3 test servers: latency, faults and the log."""

import abc
import asyncio
import contextlib
import copy
import dataclasses
import gzip
import os
from pathlib import Path
from typing import Any, Self

from mmload import options
from mmload.testing.connection import Connection
from mmload.testing.faults import REFUSALS, Fault, Injection, is_refusal
from mmload.testing.listener import Listener
from mmload.testing.messages import Answer, Request


class Server(abc.ABC):
    """A server on loopback that runs for the length of a `with` block: the outermost, if nested.

    Any thread may use what is public. The rest runs on the server's one thread.

    Attributes:
        requests: The log, in order of arrival.
    """

    def __init__(self, folder: str | os.PathLike[str], latency: float) -> None:
        self._folder = Path(folder).resolve()
        if not self._folder.is_dir():
            raise NotADirectoryError(f"{folder} is not a folder. Pass the one with the files.")
        self.latency = latency
        self.requests: list[Request] = []
        self._injections: tuple[Injection, ...] = ()
        self._running = contextlib.ExitStack()
        self._blocks = 0
        self._in_progress = 0  # The requests that are being answered with no fault.
        self._port: int | None = None

    @property
    def url(self) -> str:
        """The URL of the folder, without a final slash."""
        return self._endpoint

    @property
    def storage_options(self) -> dict[str, Any]:
        """What `Dataset`, `Stream` and fsspec need to reach this server."""
        return {}

    @property
    def latency(self) -> float:
        """Seconds that each request waits for its answer. Requests wait side by side."""
        return self._latency

    @latency.setter
    def latency(self, seconds: float) -> None:
        self._latency = options.number("latency", seconds)

    @property
    def bytes_sent(self) -> int:
        """The size of all the bodies in the log."""
        return sum(request.bytes_sent for request in self.requests)

    def inject(
        self,
        *faults: Fault,
        every: int = 1,
        times: int | None = None,
        path: str | None = None,
        method: str | None = None,
        retry_after: float | str | None = None,
        seconds: float | None = None,
        above: int = 0,
    ) -> None:
        """Make requests fail from now on. Where several calls would hit one, the first does.

        Args:
            faults: They take turns. Each is an HTTP status, or `"drop"` (close with no answer),
                `"cut"` (half the body, then close), `"stall"` (no answer until either side
                closes), `"stall_body"` (half the body, then stall), `"drip"` (two bytes a second),
                `"throttle"` (429, or S3's `ThrottlingException`), `"expired"` (401, or S3's
                `ExpiredToken`), `"ignore_range"` (200 with the whole file) or `"gzip"` (the whole
                file, with `Content-Encoding: gzip`).
                One that could do no harm, as `"cut"` to a HEAD, waits for another request.
            every: Hit the first request and every so many after it. Each method, URL and range is
                counted on its own, so with 2 a retry always gets through.
            times: Stop after so many hits in all.
            path: A glob for the file's path below the folder, in which `*` matches `/` too.
            method: Hit only this method, such as `"GET"`.
            retry_after: Seconds or a date, for the `Retry-After` header of a status.
            seconds: Stop after so long, as an outage does.
            above: Hit a request only while so many others are being answered, as a server with a
                limit does. Give the server a `latency`, so that requests overlap.
        """
        injection = Injection(
            faults,
            every=every,
            times=times,
            path=path,
            method=method,
            retry_after=retry_after,
            seconds=seconds,
            above=above,
        )
        self._injections += (injection,)

    def clear(self) -> None:
        """Forget the faults and the log. The latency stays, and so do stalls that have begun."""
        self._injections = ()
        self.requests = []

    def __enter__(self) -> Self:
        if not self._blocks:
            with contextlib.ExitStack() as running:
                running.enter_context(self._prepared())
                listener = running.enter_context(contextlib.closing(Listener(self._serve)))
                self._port, self._running = listener.port, running.pop_all()
        self._blocks += 1
        return self

    def __exit__(self, *exception: object) -> None:
        self._blocks -= 1
        if not self._blocks:
            self._running.close()

    @property
    def _endpoint(self) -> str:
        if self._port is None:
            raise RuntimeError("The server has no address until it runs. Use it in a `with` block.")
        return f"http://127.0.0.1:{self._port}"

    @abc.abstractmethod
    def _answer(self, request: Request, body: bytes) -> Answer:
        """Return what a server without faults would answer."""

    def _prepared(self) -> contextlib.AbstractContextManager[object]:
        """Return what must be in place while the server runs."""
        return contextlib.nullcontext()

    def _refusal(self, fault: Fault) -> Answer:
        status = fault if isinstance(fault, int) else REFUSALS[fault]
        return Answer(status, {"Content-Type": "text/plain"}, b"An injected fault.")

    def _name(self, request: Request) -> str:
        """Return the path below the folder that a request asks for."""
        return request.path[1:]

    async def _serve(self, connection: Connection) -> None:
        while True:
            request, body = await connection.receive()
            extra_headers = self._choose_fault(request)
            self.requests.append(request)
            fault = request.fault
            self._in_progress += fault is None
            try:
                await asyncio.sleep(self._latency)
                if fault not in ("drop", "stall"):
                    with contextlib.closing(self._faulty_answer(request, body)) as answer:
                        answer.headers |= extra_headers
                        await connection.send(request, answer)
            finally:
                self._in_progress -= fault is None
            if fault in ("stall", "stall_body"):
                await connection.stall()
            if fault in ("drop", "cut") or request.headers.get("Connection", "").lower() == "close":
                return

    def _choose_fault(self, request: Request) -> dict[str, str]:
        """Set the request's fault, and return the headers that go with it."""
        for injection in self._injections:
            request.fault = injection.fault_for(request, self._name(request), self._in_progress)
            if request.fault is not None:
                return injection.headers if is_refusal(request.fault) else {}
        return {}

    def _faulty_answer(self, request: Request, body: bytes) -> Answer:
        if request.fault and is_refusal(request.fault):
            return self._refusal(request.fault)
        if request.fault == "ignore_range":
            return self._answer(_for_whole_file(request, request.method), body)
        if request.fault == "gzip" and request.method in ("GET", "HEAD"):
            return _compressed(self._answer(_for_whole_file(request, "GET"), body))
        return self._answer(request, body)


def _for_whole_file(request: Request, method: str) -> Request:
    headers = copy.deepcopy(request.headers)
    del headers["Range"]
    return dataclasses.replace(request, method=method, headers=headers)


def _compressed(answer: Answer) -> Answer:
    if answer.status != 200 or "ETag" not in answer.headers:  # An error or a listing: no file.
        return answer
    body = gzip.compress(answer.read(), compresslevel=1, mtime=0)
    headers = {"Content-Encoding": "gzip", "Content-Length": str(len(body))}
    return Answer(200, answer.headers | headers, body)
