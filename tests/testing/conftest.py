import contextlib
import http.client
import urllib.parse

import pytest

from tests.making import write_files
from tests.watching import PATIENCE


@pytest.fixture
def folder(tmp_path):
    return write_files(tmp_path / "served", {"a.bin": "0123456789", "sub/b.txt": "abcdef"})


@pytest.fixture(params=["http_server", "s3_server"])
def server(request, folder):
    return request.getfixturevalue(request.param)(folder)


@pytest.fixture
def send():
    """Give a function that sends one plain request to either server, and returns its connection."""
    with contextlib.ExitStack() as connections:

        def send(server, name="a.bin", method="GET", **headers):
            url = server.url.replace("s3:/", server.storage_options.get("endpoint_url", ""))
            parts = urllib.parse.urlsplit(url)
            connection = http.client.HTTPConnection(parts.netloc, timeout=PATIENCE)
            connections.callback(connection.close)
            spelt = {name.replace("_", "-"): value for name, value in headers.items()}
            connection.request(method, f"{parts.path}/{name}", headers=spelt)
            return connection

        yield send


@pytest.fixture
def ask(send):
    """Give a function that returns the response to one request."""
    return lambda *arguments, **headers: send(*arguments, **headers).getresponse()
