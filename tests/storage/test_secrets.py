"""No credential or signed query is in an error, in those behind it, or in a log."""

import dataclasses
import logging

import pytest

import mmload
from tests.making import write_files
from tests.storage.serving import closed_port, epoch, remote, rows_of, scripted, whole_story

TWICE = mmload.Retry(attempts=2, backoff=0)


@pytest.fixture
def story_of(caplog):
    caplog.set_level(logging.DEBUG)

    def story_of(make_dataset):
        with pytest.raises(mmload.Error) as caught:
            epoch(make_dataset(), on_error="skip")
        return whole_story(caught.value) + caplog.text

    return story_of


def signed(url):
    return url.replace("//", "//me:hush@") + "/a.bin?sig=hush"


@pytest.mark.parametrize("fault", [403, 404, 500, "drop", "cut", "stall"])
@pytest.mark.parametrize("in_row", [False, True])
def test_http_faults_show_none(http_server, tmp_path, story_of, fault, in_row):
    server = http_server(write_files(tmp_path, {"a.bin": b"x"}))
    server.inject(fault)
    source = [{"bin": signed(server.url)}] if in_row else signed(server.url)
    options = {"headers": {"X-Key": "hush"}}
    retry = dataclasses.replace(TWICE, timeout=0.1) if fault == "stall" else TWICE
    story = story_of(lambda: mmload.Dataset(source, storage_options=options, retry=retry))
    assert "a.bin" in story and "hush" not in story


def test_a_refused_connection_shows_none(story_of):
    with closed_port() as url:
        assert "hush" not in story_of(lambda: mmload.Dataset(signed(url), retry=TWICE))


def test_a_dead_proxy_shows_none(story_of, monkeypatch):
    with closed_port() as url:
        monkeypatch.setenv("http_proxy", url.replace("//", "//me:hush@"))
        assert "hush" not in story_of(lambda: rows_of([f"{url}/a.bin"], TWICE))


def test_a_redirect_to_a_signed_url_shows_none(story_of):
    with closed_port() as url, scripted(lambda _: (302, {"Location": signed(url)}, b"")) as server:
        assert "hush" not in story_of(lambda: remote(server, "a.bin", TWICE))


def test_a_change_behind_a_signed_url_is_told_in_full(http_server, tmp_path, story_of):
    dataset = mmload.Dataset(signed(http_server(write_files(tmp_path, {"a.bin": b"x"})).url))
    write_files(tmp_path, {"a.bin": b"other"})
    story = story_of(lambda: dataset)
    assert "a.bin has changed" in story and "hush" not in story


@pytest.mark.parametrize("fault", [403, 500, "drop"])
def test_s3_faults_show_none(s3_server, tmp_path, story_of, fault):
    server = s3_server(tmp_path)
    server.inject(fault)
    keys = {"key": "hush-key", "secret": "hush-secret", "token": "hush-token"}
    assert "hush" not in story_of(lambda: remote(server, "a.bin", TWICE, **keys))
