"""`hf://` URLs, through huggingface_hub's own client and a small Hub on loopback."""

import hashlib
import http.server
import json
import pickle
import re
import threading
import urllib.parse

import pytest

import mmload
from tests.making import write_tar
from tests.storage.serving import content, contents

pytest.importorskip("huggingface_hub")

REPOSITORY = "hf://datasets/team/set"
ROUTE = re.compile(r"(?:/api)?/datasets/team/set(?:/([\w-]+)/(\w+)/?(.*))?")


class Hub(http.server.ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.commits, self.bytes_sent = {}, 0

    def commit(self, files):
        self.head = f"{len(self.commits):040x}"
        self.commits[self.head] = files

    def open(self, path="", kind=mmload.Dataset):
        options = {"endpoint": self.url, "token": False}
        return kind(REPOSITORY + path, storage_options=options)


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        if not (route := ROUTE.fullmatch(urllib.parse.urlsplit(self.path).path)):
            self.send_response(404)
            self.send_header("X-Error-Code", "RepoNotFound")
            self.end_headers()
            return
        action, revision, path = route.groups()
        commit = self.server.head if revision in (None, "main") else revision
        files, status = self.server.commits[commit], 200
        if action == "resolve":
            first, last = re.findall(r"\d+", self.headers["range"])
            body, status = files[path][int(first) : int(last) + 1], 206
            self.server.bytes_sent += len(body)
        elif action == "tree":
            body = json.dumps([describe(*file) for file in files.items()]).encode()
        else:
            body = json.dumps({"id": "team/set", "sha": commit}).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def describe(path, data):
    return {"type": "file", "path": path, "size": len(data), "oid": hashlib.sha1(data).hexdigest()}


@pytest.fixture
def hub(monkeypatch):
    with Hub() as hub:
        # The client's telemetry would go to the real Hub, whatever the endpoint.
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY", True)
        threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
        yield hub
        hub.shutdown()


@pytest.fixture(params=["shard", "loose", "rows"])
def layout(request, tmp_path):
    """Return a source's path in the repository, and a maker of its files around some bytes."""

    def files(data):
        if request.param == "shard":
            return {"a.tar": write_tar(tmp_path / "a.tar", {"a.bin": data}).read_bytes()}
        return {"a.bin": data} | ({"a.csv": b"bin\na.bin\n"} if request.param == "rows" else {})

    return "/a.csv" if request.param == "rows" else "", files


def test_a_data_set_stays_at_the_commit_that_it_was_opened_at(hub, layout):
    path, files = layout
    hub.commit(files(b"old"))
    dataset = hub.open(path)
    hub.commit(files(b"new"))
    assert contents(dataset) == contents(pickle.loads(pickle.dumps(dataset))) == [b"old"]
    assert contents(hub.open(path)) == [b"new"]


def test_a_state_fits_a_later_commit_with_the_same_samples(hub, layout):
    path, files = layout
    hub.commit(files(b"old"))
    before = mmload.Loader(hub.open(path), {"key": mmload.Key()}).state_dict()
    hub.commit(files(b"old") | {"README.md": b"A set."})
    assert mmload.Loader(hub.open(path), {"key": mmload.Key()}).state_dict() == before


def test_no_more_is_fetched_than_is_asked_for(hub, tmp_path, caplog):
    caplog.set_level("DEBUG", "mmload")
    members = {f"{n:02}.bin": content(n, 100_000) for n in range(30)}
    hub.commit({"a.tar": write_tar(tmp_path / "a.tar", members).read_bytes()})
    dataset = hub.open().select([3])
    hub.bytes_sent = 0
    assert contents(dataset) == [members["03.bin"]]
    assert hub.bytes_sent == 100_000
    assert "Trying again" not in caplog.text
