"""What only the web server does."""

import pytest


def test_a_changed_file_is_served_with_a_new_etag(http_server, folder, ask):
    server = http_server(folder)
    before = ask(server).headers["ETag"]
    (folder / "a.bin").write_bytes(b"new")
    answer = ask(server)
    assert answer.read() == b"new"
    assert answer.headers["ETag"] != before


def test_without_ranges_the_whole_file_comes(http_server, folder, ask):
    answer = ask(http_server(folder, ranges=False), Range="bytes=2-4")
    assert (answer.status, answer.read()) == (200, b"0123456789")


@pytest.mark.parametrize("size", [0, 5_000_000])
def test_a_connection_serves_one_file_after_another(http_server, folder, send, size):
    data = bytes(range(250)) * (size // 250)
    (folder / "c d.bin").write_bytes(data)
    connection = send(http_server(folder), "c%20d.bin")
    assert connection.getresponse().read() == data
    connection.request("GET", "/sub/b.txt")
    assert connection.getresponse().read() == b"abcdef"


@pytest.mark.parametrize("name", ["../other", "%2e%2e/other", "{outside}", "link", "sub", "%00"])
def test_only_the_folder_s_files_are_served(http_server, folder, ask, name):
    outside = folder.parent / "other"
    outside.write_text("not for the client")
    (folder / "link").symlink_to(outside)
    assert ask(http_server(folder), name.format(outside=outside)).status == 404
