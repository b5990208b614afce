"""Each fault, and which requests it hits."""

import gzip
import http.client

import pytest


@pytest.fixture
def web(http_server, folder):
    return http_server(folder)


def test_a_status_comes_with_retry_after(server, ask):
    server.inject(429, retry_after=2)
    answer = ask(server)
    assert (answer.status, answer.headers["Retry-After"], server.requests[0].fault) == (
        429,
        "2",
        429,
    )


def test_drop_closes_with_no_answer(server, ask):
    server.inject("drop")
    with pytest.raises(http.client.RemoteDisconnected):
        ask(server)


def test_cut_closes_after_half_the_body(server, ask):
    server.inject("cut")
    with pytest.raises(http.client.IncompleteRead) as caught:
        ask(server).read()
    assert (caught.value.partial, server.bytes_sent) == (b"01234", 5)


@pytest.mark.parametrize("fault", ["stall", "stall_body"])
def test_a_stall_holds_up_its_own_request_alone(server, send, ask, fault):
    server.inject(fault, path="a.bin")
    connection = send(server)
    assert ask(server, "sub/b.txt").read() == b"abcdef"
    connection.sock.settimeout(0.05)
    with pytest.raises(TimeoutError):
        connection.getresponse().read()


def test_drip_holds_the_body_back(web, ask):
    web.inject("drip")
    assert (ask(web).read(1), web.bytes_sent < 10) == (b"0", True)


@pytest.mark.parametrize(
    ("fault", "status", "code"),
    [("throttle", 429, b"ThrottlingException"), ("expired", 401, b"ExpiredToken")],
)
def test_each_server_refuses_in_its_own_way(server, ask, fault, status, code):
    server.inject(fault)
    answer = ask(server)
    expected = (400, True) if server.url.startswith("s3:") else (status, False)
    assert (answer.status, code in answer.read()) == expected


def test_a_fault_ends_after_its_seconds(web, ask):
    web.inject(500, seconds=0)
    web.inject(503, seconds=600)
    assert ask(web).status == 503


def test_above_spares_so_many_requests_at_once(web, folder, ask):
    (folder / "large.bin").write_bytes(bytes(2**25))  # More than the sockets' buffers take.
    web.inject(429, above=2)
    answers = [ask(web, "large.bin") for _ in range(3)]
    assert [answer.status for answer in answers] == [200, 200, 429]


def test_ignore_range_sends_the_whole_file(server, ask):
    server.inject("ignore_range")
    answer = ask(server, Range="bytes=2-4")
    assert (answer.status, answer.read()) == (200, b"0123456789")
    assert server.requests[0].headers["Range"] == "bytes=2-4"


def test_gzip_sends_the_whole_file_compressed(server, ask):
    server.inject("gzip")
    answer = ask(server, Range="bytes=2-4")
    assert (answer.status, answer.headers["Content-Encoding"]) == (200, "gzip")
    assert gzip.decompress(answer.read()) == b"0123456789"


def test_faults_take_turns_so_many_times(web, ask):
    web.inject(500, 503, times=3)
    assert [ask(web).status for _ in range(4)] == [500, 503, 500, 200]


def test_every_counts_each_range_on_its_own(web, ask):
    web.inject(500, every=2)
    statuses = [ask(web, Range=f"bytes={start}-").status for start in (0, 1, 0, 1, 0)]
    assert statuses == [500, 500, 206, 206, 500]


def test_path_and_method_choose_requests(server, ask):
    server.inject(500, path="sub/*.txt", method="get")
    asked = [("a.bin", "GET"), ("sub/b.txt", "HEAD"), ("sub/b.txt", "GET")]
    assert [ask(server, *each).status for each in asked] == [200, 200, 500]


def test_a_fault_of_the_body_is_not_spent_on_a_head(web, ask):
    web.inject("cut", times=1)
    ask(web, method="HEAD")
    ask(web)
    assert [request.fault for request in web.requests] == [None, "cut"]


def test_clear_forgets_faults_and_the_log(web, ask):
    web.inject(500)
    ask(web)
    web.clear()
    ask(web)
    assert [request.status for request in web.requests] == [200]


def test_an_unknown_fault_lists_the_known_ones(web):
    with pytest.raises(ValueError, match=r"'hang'.*'stall'"):
        web.inject("hang")
