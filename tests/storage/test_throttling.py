"""The requests in flight follow what each host takes."""

import asyncio
import collections

import pytest

import mmload
from tests.making import write_files
from tests.storage.serving import FIELDS, PATIENT, contents, rows_of, samples_in


@pytest.fixture
def store():
    """An adapter that notes the URLs that it `refused`, and each host's `peaks` of requests."""

    class Store(mmload.Adapter):
        schemes = ("mock",)
        stat = list = None
        refused = []  # noqa: RUF012
        in_flight, peaks = collections.Counter(), collections.Counter()

        async def read(self, url, start, stop, version):
            host = url.split("/")[2]
            if self.is_refused(url, self.in_flight[host]):
                self.refused.append(url)
                error = OSError("too many")
                error.is_busy = True
                raise error
            self.in_flight[host] += 1
            self.peaks[host] = max(self.peaks[host], self.in_flight[host])
            await asyncio.sleep(0.002)
            self.in_flight[host] -= 1
            return b"x"

    class Plugin:
        @mmload.hookimpl
        def mmload_adapters(self):
            return [Store]

    def loader(hosts, is_refused, backoff=0.01, **options):
        Store.is_refused = staticmethod(is_refused)
        rows = [{"bin": f"mock://{host}/{n}.bin"} for n, host in enumerate(hosts)]
        retry = mmload.Retry(backoff=backoff, patience=30)
        dataset = mmload.Dataset(rows, retry=retry, plugins=[Plugin()])
        return mmload.Loader(dataset, FIELDS, batch_size=200, **options)

    Store.loader = staticmethod(loader)
    return Store


def test_all_rows_arrive_from_a_server_that_takes_four_at_once(http_server, tmp_path):
    server = http_server(write_files(tmp_path, {"a.bin": b"x"}), latency=0.003)
    server.inject(429, 503, above=4)
    dataset = rows_of([f"{server.url}/a.bin?{n}" for n in range(200)], PATIENT)
    assert len(contents(dataset, batch_size=50, on_error="skip")) == 200


def test_a_limit_is_kept_to_and_then_left_behind(store, caplog):
    limit = 4
    with store.loader(["a"] * 400, lambda url, others: others >= limit) as loader:
        samples_in(loader)
        store.refused.clear()
        samples_in(loader)
        assert len(store.refused) < 300
        limit = 1000
        samples_in(loader)
    assert store.peaks["a"] > 32
    assert caplog.text.count("fewer requests at once to mock://a") == 1


def test_one_hosts_limit_leaves_another_alone(store):
    with store.loader("ab" * 100, lambda url, others: "//a/" in url and others >= 2) as loader:
        samples_in(loader)
        store.peaks.clear()
        samples_in(loader)
    assert store.peaks["b"] > 16


def test_refusals_that_a_second_try_mends_lower_no_limit(store, caplog):
    with store.loader(["a"] * 200, lambda url, others: url not in store.refused) as loader:
        assert len(samples_in(loader)) == 200
    assert "fewer requests" not in caplog.text


def test_a_dead_link_lowers_no_limit(store, caplog):
    with store.loader(["a"] * 200, lambda url, _: "/99." in url, 0.001, on_error="skip") as loader:
        assert len(samples_in(loader)) == 199
    assert "fewer requests" not in caplog.text
