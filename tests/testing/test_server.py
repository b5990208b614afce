"""What both servers do: answers, the log, and starting and stopping."""

import os
import threading

import pytest

from mmload import testing

BOTH = pytest.mark.parametrize("make", [testing.http_server, testing.s3_server])


@pytest.mark.parametrize(
    ("wanted", "data", "span"),
    [("2-4", b"234", "2-4"), ("7-", b"789", "7-9"), ("-2", b"89", "8-9"), ("8-99", b"89", "8-9")],
)
def test_a_range_is_served(server, ask, wanted, data, span):
    answer = ask(server, Range=f"bytes={wanted}")
    assert (answer.status, answer.read()) == (206, data)
    assert answer.headers["Content-Range"] == f"bytes {span}/10"


@pytest.mark.parametrize(
    ("arguments", "status"),
    [({"name": "absent"}, 404), ({"Range": "bytes=10-"}, 416), ({"If_Match": '"old"'}, 412)],
)
def test_what_cannot_be_served_has_its_status(server, ask, arguments, status):
    assert ask(server, **arguments).status == status


def test_a_head_describes_the_file(server, ask):
    headers = ask(server, method="HEAD").headers
    assert (headers["Content-Length"], server.bytes_sent) == ("10", 0)
    assert headers["Last-Modified"]
    assert ask(server, If_Match=headers["ETag"]).status == 200


def test_the_log_has_each_request(server, ask):
    ask(server, "sub/b.txt?x=1", Range="bytes=0-3").read()
    (logged,) = server.requests
    assert logged.path.endswith("/sub/b.txt")
    assert (logged.method, logged.query, logged.headers["range"]) == ("GET", "x=1", "bytes=0-3")
    assert (logged.status, logged.bytes_sent, logged.fault, server.bytes_sent) == (206, 4, None, 4)


def test_latency_holds_an_answer_back(server, send):
    server.latency = 600
    connection = send(server)
    connection.sock.settimeout(0.05)
    with pytest.raises(TimeoutError):
        connection.getresponse()


@BOTH
def test_stopping_ends_a_stall_and_leaves_no_thread_or_output(make, folder, ask, capfd):
    before = set(threading.enumerate())
    with make(folder) as server:
        server.inject("stall_body")
        answer = ask(server)
    assert answer.read(10) == b"01234"
    assert set(threading.enumerate()) <= before
    assert capfd.readouterr() == ("", "")


def test_a_fixture_s_server_outlives_a_with_block(server, ask):
    with server:
        pass
    assert ask(server).status == 200


@BOTH
def test_a_missing_folder_is_named(make, tmp_path):
    with pytest.raises(NotADirectoryError, match="absent"):
        make(os.fspath(tmp_path / "absent"))
