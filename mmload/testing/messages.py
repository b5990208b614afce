"""The requests that a server logs, and the answers that it sends."""

import dataclasses
from http.client import HTTPMessage
from typing import BinaryIO


@dataclasses.dataclass
class Request:
    """One line of a server's log. It is there before the client has any of the answer.

    Attributes:
        method: `"GET"`, `"HEAD"`...
        path: The decoded path, with its first slash. On S3 it starts with the bucket.
        query: What followed `?`, as it was sent.
        headers: The request's headers. Names match in any letter case.
        status: The answer's status, or `None` while there is no answer.
        bytes_sent: The size of the answer's body, as far as it was sent.
        fault: The fault that hit this request, or `None`.
    """

    method: str
    path: str
    query: str
    headers: HTTPMessage = dataclasses.field(repr=False)
    status: int | None = None
    bytes_sent: int = 0
    fault: int | str | None = None


@dataclasses.dataclass
class Span:
    """A part of an open file. Whoever sends it closes the file."""

    file: BinaryIO
    start: int
    size: int

    def __len__(self) -> int:
        return self.size


@dataclasses.dataclass
class Answer:
    """An HTTP response, in the form that a GET would get.

    Sending adds `Content-Length`, and leaves the body out for a HEAD.
    """

    status: int
    headers: dict[str, str] = dataclasses.field(default_factory=dict)
    body: bytes | Span = b""

    def read(self) -> bytes:
        if isinstance(self.body, bytes):
            return self.body
        with self.body.file as file:
            file.seek(self.body.start)
            return file.read(self.body.size)

    def close(self) -> None:
        if isinstance(self.body, Span):
            self.body.file.close()
