import gzip

import fsspec
import pytest

import mmload
from tests.making import write_files, write_tar
from tests.storage.serving import (
    closed_port,
    content,
    contents,
    epoch,
    ranged,
    remote,
    rows_of,
    scripted,
    write_shards,
)

SIGNED = "sig=a%2Fb%2Bc%3D&path=%7Ex/y&when=12%3A00"


@pytest.fixture
def shard(tmp_path):
    return write_tar(tmp_path / "0.tar", {"a.bin": b"A" * 700, "b.bin": b"B"}).read_bytes()


def hello(request):
    return 200, {}, b"hello"


@pytest.mark.parametrize(
    "options",
    [
        {"headers": {"Authorization": "Bearer t"}},
        {"client_kwargs": {"headers": {"Authorization": "Bearer t"}}},
        {"https": {"headers": {"Authorization": "Bearer t"}}, "s3": {"anon": True}},
    ],
)
def test_headers_are_sent(options):
    with scripted(hello) as server:
        contents(remote(server, "a.bin", **options))
    assert {each.headers["Authorization"] for each in server.requests} == {"Bearer t"}


def test_fsspecs_configuration_gives_headers(monkeypatch):
    monkeypatch.setitem(fsspec.config.conf, "https", {"headers": {"X-Key": "k"}})
    with scripted(hello) as server:
        contents(remote(server, "a.bin"))
    assert {each.headers["X-Key"] for each in server.requests} == {"k"}


def test_a_long_header_is_read():
    with scripted(lambda _: (200, {"Link": "x" * 9000}, b"hello")) as server:
        assert contents(remote(server, "a.bin")) == [b"hello"]


def test_a_huge_header_needs_the_option_that_its_error_names():
    with scripted(lambda _: (200, {"Link": "x" * 70_000}, b"hello")) as server:
        with pytest.raises(mmload.StorageError, match="max_field_size"):
            remote(server, "a.bin")
        dataset = remote(server, "a.bin", client_kwargs={"max_field_size": 80_000})
        assert contents(dataset) == [b"hello"]


def test_no_encoding_is_accepted():
    with scripted(hello) as server:
        contents(remote(server, "a.bin"))
    assert {each.headers["Accept-Encoding"] for each in server.requests} == {"identity"}


def test_a_password_in_the_url_is_sent():
    with scripted(hello) as server:
        contents(rows_of([server.url.replace("//", "//me:p%40ss@") + "/a.bin"]))
    assert server.requests[0].headers["Authorization"] == "Basic bWU6cEBzcw=="


def test_a_redirect_on_the_same_site_keeps_credentials():
    def answer(request):
        return (302, {"Location": "b.bin"}, b"") if request.path == "/a.bin" else hello(request)

    with scripted(answer) as server:
        contents(remote(server, "a.bin", headers={"Authorization": "t"}))
    assert server.requests[-1].headers["Authorization"] == "t"


@pytest.mark.parametrize("nest", [dict, lambda options: {"client_kwargs": options}])
def test_a_redirect_to_another_site_drops_credentials(nest):
    options = {"headers": {"Authorization": "hush", "X-Key": "hush"}, "cookies": {"c": "hush"}}
    with (
        scripted(hello) as other,
        scripted(lambda request: (307, {"Location": f"{other.url}/b"}, b"")) as server,
    ):
        assert contents(remote(server, "a.bin", **nest(options))) == [b"hello"]
    assert not any("hush" in str(each.headers) for each in other.requests)


@pytest.mark.parametrize("target", ["/a.bin", "file:///a.bin"])
def test_a_redirect_that_leads_nowhere_is_a_dead_link(target):
    with scripted(lambda request: (302, {"Location": target}, b"")) as server:
        dataset = rows_of([f"{server.url}/a.bin"])
        with pytest.raises(mmload.SampleError, match="redirects"):
            epoch(dataset)


@pytest.mark.parametrize("name", [f"0.tar?{SIGNED}", "moved.tar"])
def test_a_url_signed_for_get_alone_is_sent_as_spelled(shard, name):
    def answer(request):
        if request.path == "/moved.tar":
            return 302, {"Location": f"/0.tar?{SIGNED}"}, b""
        is_signed = (request.command, request.path) == ("GET", f"/0.tar?{SIGNED}")
        return ranged(request, shard) if is_signed else (403, {}, b"")

    with scripted(answer) as server:
        assert contents(remote(server, name)) == [b"A" * 700, b"B"]


def test_the_environments_proxy_is_used(monkeypatch):
    with scripted(hello) as proxy, closed_port() as url:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "127.0.1.0/24")
        assert contents(rows_of([f"{url}/a.bin"])) == [b"hello"]
    assert proxy.requests[0].path == f"{url}/a.bin"


@pytest.mark.parametrize("hosts", ["127.0.0.1", "localhost, ::1/128, 127.0.0.0/8"])
def test_no_proxy_is_obeyed(monkeypatch, hosts):
    with scripted(hello) as server, closed_port() as proxy:
        monkeypatch.setenv("http_proxy", proxy)
        monkeypatch.setenv("no_proxy", hosts)
        assert contents(remote(server, "a.bin")) == [b"hello"]


@pytest.mark.parametrize("name", ["é b 5%.bin", "%C3%A9%20b%205%25.bin"])
def test_a_typed_name_may_be_quoted_or_not(tmp_path, http_server, name):
    server = http_server(write_files(tmp_path, {"é b 5%.bin": b"x"}))
    assert contents(remote(server, name)) == [b"x"]


@pytest.mark.parametrize("name", ["", "files/", "files", "*.tar"])
def test_folders_and_globs_need_braces_or_a_manifest(tmp_path, http_server, name):
    with pytest.raises(mmload.DatasetError, match=r"braces.*manifest"):
        remote(http_server(write_files(tmp_path, {"files/a.bin": b""})), name)


def test_a_server_without_ranges_is_sent_to_stream(tmp_path, http_server):
    server = http_server(tmp_path, ranges=False)
    with pytest.raises(mmload.StorageError, match="Stream"):
        epoch(remote(server, write_shards(tmp_path)))


def test_a_server_without_ranges_serves_a_large_manifest(tmp_path, http_server):
    write_files(tmp_path, {"rows.csv": "text\n" + ("x" * 50_000 + "\n") * 100})
    assert len(remote(http_server(tmp_path, ranges=False), "rows.csv")) == 100


def test_a_server_without_ranges_resumes_a_cut_file(tmp_path, http_server):
    server = http_server(write_files(tmp_path, {"a.bin": content(0)}), ranges=False)
    server.inject("cut", times=1)
    assert contents(remote(server, "a.bin")) == [content(0)]


def test_a_server_that_sends_short_ranges_is_asked_for_the_rest(shard):
    with scripted(lambda request: ranged(request, shard, most=1000)) as server:
        assert contents(remote(server, "0.tar")) == [b"A" * 700, b"B"]


def test_the_wrong_range_is_never_delivered(shard):
    def answer(request):
        status, headers, body = ranged(request, shard)
        return status, headers | {"Content-Range": f"bytes 1-{len(body)}/{len(shard)}"}, body

    with scripted(answer) as server, pytest.raises(mmload.StorageError, match="bytes 1-"):
        remote(server, "0.tar")


def test_a_cut_body_without_a_length_is_noticed():
    def answer(request):
        if request.command == "HEAD" or "Range" in request.headers:
            return ranged(request, b"hello")
        return 200, {"ETag": '"1"', "Content-Length": None}, b"hel"

    with scripted(answer) as server:
        assert contents(remote(server, "a.bin")) == [b"hello"]


@pytest.mark.parametrize(
    ("header", "before", "after"),
    [
        ("ETag", '"1"', '"2"'),
        ("ETag", 'W/"1"', 'W/"2"'),
        ("Last-Modified", "Mon, 01 Jan 2024 00:00:00 GMT", "Tue, 02 Jan 2024 00:00:00 GMT"),
    ],
)
def test_a_change_is_noticed_by_any_mark(shard, header, before, after):
    headers = {header: before}
    with scripted(lambda request: ranged(request, shard, headers)) as server:
        dataset = remote(server, "0.tar")
        assert len(epoch(dataset)) == 2
        headers[header] = after
        with pytest.raises(mmload.StorageError, match="has changed"):
            epoch(dataset)


def test_replicas_need_the_option_that_their_error_names(shard):
    with scripted(lambda asked: ranged(asked, shard, {"ETag": len(server.requests)})) as server:
        with pytest.raises(mmload.StorageError, match='"check_versions": False'):
            remote(server, "0.tar")
        dataset = remote(server, "0.tar", check_versions=False)
        assert contents(dataset) == [b"A" * 700, b"B"]
        shard += bytes(512)
        with pytest.raises(mmload.StorageError, match="has changed"):
            contents(dataset)


def test_ranges_of_an_encoded_file_are_not_taken_for_the_files():
    packed, headers = gzip.compress(content(0)), {"ETag": '"1"', "Content-Encoding": "gzip"}

    def answer(request):
        return (405, {}, b"") if request.command == "HEAD" else ranged(request, packed, headers)

    with scripted(answer) as server:
        assert contents(remote(server, "a.bin")) == [content(0)]


def test_a_cut_gzip_encoding_is_never_a_short_file():
    answer = 200, {"Content-Encoding": "gzip"}, gzip.compress(content(0))[:-100]
    with scripted(lambda request: answer) as server:
        dataset = remote(server, "a.bin")
        with pytest.raises(mmload.StorageError, match="cut short"):
            epoch(dataset)


def test_a_gz_file_that_is_also_called_encoded_stays_packed():
    answer = 200, {"Content-Encoding": "gzip"}, gzip.compress(b"text\na\nb\n")
    with scripted(lambda request: answer) as server:
        assert len(remote(server, "rows.csv.gz")) == 2


@pytest.mark.parametrize("url", ["http://", "http://[/a.bin", "http://127.0.0.1:port/a.bin"])
def test_a_malformed_link_is_one_bad_sample(url):
    with pytest.raises(mmload.SampleError, match="not a valid"):
        epoch(rows_of([url]))
