"""Closing, exiting and forking with connections open."""

import json

import pytest

import mmload
from tests.making import run_script
from tests.storage.serving import FIELDS, remote, write_shards
from tests.watching import Threads, eventually


@pytest.fixture
def server(serve, tmp_path):
    write_shards(tmp_path)
    return serve(tmp_path)


def run_on(server, source):
    start = """
        import json, os, sys, warnings, mmload
        warnings.simplefilter("always", ResourceWarning)
        dataset = mmload.Dataset(sys.argv[1], storage_options=json.loads(sys.argv[2]))
    """
    arguments = f"{server.url}/{{0..1}}.tar", json.dumps(server.storage_options)
    return run_script(start.rstrip() + source, *arguments)


@pytest.mark.parametrize("fault", ["stall", "stall_body"])
@pytest.mark.usefixtures("patient_closing")
def test_closing_in_a_stall_ends_the_request_quietly(server, fault, caplog):
    threads, dataset = Threads(), remote(server, "{0..1}.tar", mmload.Retry())
    server.inject(fault, path="1.tar")
    loader = mmload.Loader(dataset, FIELDS, batch_size=2)
    next(batches := iter(loader))
    assert eventually(lambda: any(each.fault for each in server.requests))
    loader.close()
    assert not threads.alive()  # The request would have timed out only after 30 s.
    del batches
    assert not caplog.records


def test_exit_in_a_stall_is_quiet(server):
    remote(server, "{0..1}.tar")  # The script finds the shards' indexes.
    server.inject("stall_body", path="1.tar", method="GET")
    result = run_on(
        server,
        """
        dataset[0]["bin"]
        batches = iter(mmload.Loader(dataset, {"bin": mmload.Bytes()}))
        next(batches)
        """,
    )
    assert (result.returncode, result.stderr) == (0, "")


def test_a_dataset_works_on_both_sides_of_a_fork(server):
    result = run_on(
        server,
        """
        warnings.simplefilter("ignore", DeprecationWarning)
        before = [sample["bin"] for sample in dataset]
        child = os.fork()
        is_same = [sample["bin"] for sample in dataset] == before
        if child:
            is_same &= os.waitpid(child, 0)[1] == 0
            is_same &= [sample["bin"] for sample in dataset] == before
        sys.exit(not is_same)
        """,
    )
    assert (result.returncode, result.stderr) == (0, "")
