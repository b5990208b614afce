"""Shards with a shareable index, for the tests of that."""

import json

from typer.testing import CliRunner

import mmload
from mmload.cli import app
from tests.making import write_tar


def write_shards(folder, count=3):
    folder.mkdir(parents=True, exist_ok=True)
    for shard in range(count):
        write_tar(folder / f"{shard}.tar", {f"{shard}-{n}.txt": f"{shard}{n}" for n in range(3)})
    return folder


def texts_of(*shards):
    return [f"{shard}{n}" for shard in shards for n in range(3)]


def texts(source, **options):
    return [sample["txt"].decode() for sample in mmload.Dataset(source, **options)]


def index(*arguments, storage_options=None):
    """Run `mmload index`, and return its report."""
    command = ["index", "--json", *map(str, arguments)]
    for name, value in (storage_options or {}).items():
        command += [
            "--storage-option",
            f"{name}={value if type(value) is str else json.dumps(value)}",
        ]
    return json.loads(CliRunner().invoke(app, command, catch_exceptions=False).stdout)


class NoScans:
    """A plugin under which any scan fails."""

    @mmload.hookimpl
    def mmload_containers(self):
        return [mmload.Container(name="tar", extensions=["tar"], scan=lambda file: 1 / 0)]
