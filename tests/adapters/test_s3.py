"""Most of these run on moto, and on a real server if there is one."""

import concurrent.futures
import os
import sys
import threading
from pathlib import Path

import fsspec
import pytest

import mmload
from tests.making import write_files, write_tar
from tests.storage.serving import (
    FIELDS,
    LAYOUTS,
    PATIENT,
    QUICK,
    closed_port,
    contents,
    epoch,
    ranged,
    reading,
    remote,
    rows_of,
    samples_in,
    scripted,
    whole_story,
)
from tests.watching import PATIENCE, when_logged


def upload(bucket, folder):
    for path in folder.rglob("*.*"):
        bucket.upload(path.relative_to(folder).as_posix(), path.read_bytes())


def without_keys(bucket, name, **options):
    options["endpoint_url"] = bucket.storage_options["endpoint_url"]
    return mmload.Dataset(f"{bucket.url}/{name}", storage_options=options, retry=QUICK)


@pytest.fixture
def set_profile(monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    return lambda name, key, secret="dummy-secret": Path(
        os.environ["AWS_SHARED_CREDENTIALS_FILE"]
    ).write_text(f"[{name}]\naws_access_key_id={key}\naws_secret_access_key={secret}\n")


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_real_server_gives_the_samples_on_disk(real_bucket, tmp_path, layout):
    name = LAYOUTS[layout](tmp_path)
    upload(real_bucket, tmp_path)
    assert epoch(remote(real_bucket, name)) == epoch(mmload.Dataset(tmp_path / name))


def test_a_listing_goes_past_a_thousand_keys(bucket):
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: bucket.upload(f"{n:04}.bin", b""), range(1005)))
    assert len(remote(bucket, "")) == 1005


def test_folder_markers_are_classes_and_no_samples(bucket):
    for name in ("set/", "set/ant/", "set/bee/", "set/bee_$folder$"):
        bucket.upload(name, b"")
    bucket.upload("set/bee/é b+%41.bin", b"x")
    bucket.upload("set2/cat/a.bin", b"y")
    dataset = remote(bucket, "set")
    assert (dataset.classes, epoch(dataset)) == (["ant", "bee"], [("bee/é b+%41", b"x")])


@pytest.mark.parametrize("pattern", ["*/1.bin", "**/1.b?n", "{a,b}/1.*"])
def test_globs_match_in_folders(bucket, pattern):
    for name in ("a/1.bin", "a/2.bin", "b/1.bin"):
        bucket.upload(name, name.encode())
    assert contents(remote(bucket, pattern)) == [b"a/1.bin", b"b/1.bin"]


def test_s3a_is_s3(bucket):
    bucket.upload("a.bin", b"x")
    url = bucket.url.replace("s3:", "s3a:")
    assert contents(mmload.Dataset(url, storage_options=bucket.storage_options)) == [b"x"]


def test_an_overwritten_shard_is_a_storage_error(bucket, tmp_path):
    bucket.upload("0.tar", write_tar(tmp_path / "0.tar", {"a.bin": b"old"}).read_bytes())
    dataset = remote(bucket, "")
    bucket.upload("0.tar", write_tar(tmp_path / "0.tar", {"a.bin": b"new"}).read_bytes())
    with pytest.raises(mmload.StorageError, match=r"0\.tar has changed"):
        epoch(dataset, on_error="skip")


def test_a_missing_bucket_is_a_dataset_error(bucket):
    with pytest.raises(mmload.DatasetError, match="not exist"):
        mmload.Dataset("s3://no-such-bucket/a", storage_options=bucket.storage_options)


def test_a_profile_gives_the_credentials(bucket, set_profile):
    bucket.upload("a.bin", b"x")
    set_profile("work", bucket.storage_options["key"], bucket.storage_options["secret"])
    assert contents(without_keys(bucket, "a.bin", profile="work")) == [b"x"]


def test_an_unknown_profile_is_named(s3_server, tmp_path):
    with pytest.raises(mmload.StorageError, match=r"profile \(typo\)"):
        without_keys(s3_server(tmp_path), "a.bin", profile="typo")


def test_an_unknown_option_is_named(s3_server, tmp_path):
    with pytest.raises(mmload.StorageError, match=r"storage_options.*anonymous"):
        remote(s3_server(tmp_path), "a.bin", anonymous=True)


def test_missing_credentials_say_what_to_set(s3_server, tmp_path, set_profile):
    with pytest.raises(mmload.StorageError, match=r"AWS_ACCESS_KEY_ID.*profile.*anon"):
        without_keys(s3_server(tmp_path), "a.bin")


def test_anonymous_requests_are_not_signed(s3_server, tmp_path):
    server = s3_server(write_files(tmp_path, {"a.bin": b"x"}))
    assert contents(without_keys(server, "a.bin", anon=True)) == [b"x"]
    assert not any("Authorization" in each.headers for each in server.requests)


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "s3fs", None)
    monkeypatch.delitem(sys.modules, "mmload_adapters.s3.client", raising=False)
    with closed_port() as url, pytest.raises(mmload.Error, match=r'pip install "\.\[s3\]"'):
        mmload.Dataset("s3://bucket/a.tar", storage_options={"endpoint_url": url})


def test_a_key_that_may_not_list_reads_named_shards(real_bucket, tmp_path):
    name = LAYOUTS["shards"](tmp_path)
    upload(real_bucket, tmp_path)
    dataset = remote(real_bucket, name, key="dummy-reader", secret="dummy-reader-secret")
    assert len(epoch(dataset)) == 12


def test_a_pattern_is_expanded_where_a_missing_key_is_forbidden():
    def answer(request):
        return (200, {}, b"x") if request.path[-6:] in ("/0.bin", "/1.bin") else (403, {}, b"")

    with scripted(answer) as server:
        dataset = mmload.Dataset("s3://b/{0,1}.bin", storage_options={"endpoint_url": server.url})
        assert contents(dataset) == [b"x", b"x"]


def test_a_wrong_secret_is_never_skipped_or_shown(real_bucket):
    real_bucket.upload("a.bin", b"x")
    options = real_bucket.storage_options | {"secret": "hush-hush"}
    with pytest.raises(mmload.StorageError, match="SignatureDoesNotMatch") as caught:
        epoch(rows_of([f"{real_bucket.url}/a.bin"], **options), on_error="skip")
    assert "hush" not in whole_story(caught.value)


def test_expired_credentials_are_refreshed_once(tmp_path, set_profile, monkeypatch):
    import s3fs

    sessions, set_session, valid = [], s3fs.S3FileSystem.set_session, ["first"]

    def answer(request):
        if f"Credential={valid[0]}/" in request.headers["Authorization"]:
            return 200, {}, b"x"
        return 400, {}, b"<Error><Code>ExpiredToken</Code></Error>"

    monkeypatch.setattr(
        s3fs.S3FileSystem, "set_session", lambda self: sessions.append(1) or set_session(self)
    )
    set_profile("default", "first")
    with scripted(answer) as server:
        dataset = rows_of([f"s3://b/{n}.bin" for n in range(16)], endpoint_url=server.url)
        with mmload.Loader(dataset, FIELDS, batch_size=16) as loader:
            before = samples_in(loader)
            valid[0] = "second"
            set_profile("default", "second")
            assert (samples_in(loader), len(sessions)) == (before, 2)


@pytest.mark.parametrize("meanwhile", ["[default]\n", None])
def test_a_late_token_is_waited_for(set_profile, monkeypatch, meanwhile):
    def answer(request):
        if f"Credential={valid}/" in request.headers["Authorization"]:
            return 200, {}, b"x"
        return 400, {}, b"<Error><Code>ExpiredToken</Code></Error>"

    monkeypatch.setattr("mmload_adapters.s3.client._REFRESH_SECONDS", 0)
    set_profile("default", valid := "first")
    with (
        scripted(answer) as server,
        reading(rows_of(["s3://b/a.bin"], PATIENT, endpoint_url=server.url)) as read,
    ):
        read(0)
        valid = "second"
        if meanwhile:
            Path(os.environ["AWS_SHARED_CREDENTIALS_FILE"]).write_text(meanwhile)
        with when_logged(lambda: set_profile("default", valid)) as log:
            assert read(0) == b"x"
    assert ("No credentials" if meanwhile else "ExpiredToken") in log[0]


def test_a_forbidden_row_replaces_no_working_client(set_profile):
    def answer(request):
        is_allowed = "Credential=good/" in request.headers["Authorization"]
        return 200 if is_allowed and request.path == "/b/a.bin" else 403, {}, b"x"

    set_profile("default", "good")
    urls = ["s3://b/a.bin", "s3://b/private.bin"]
    with scripted(answer) as server, reading(rows_of(urls, None, endpoint_url=server.url)) as read:
        read(0)
        set_profile("default", "bad")
        with pytest.raises(mmload.SampleError, match="403"):
            read(1)
        assert read(0) == b"x"


def test_a_throttled_head_is_not_fatal(s3_server, tmp_path):
    server = s3_server(write_files(tmp_path, {"a.bin": b"xyz"}))
    server.inject("throttle", method="HEAD")
    server.inject("throttle", times=2)
    assert remote(server, "a.bin")[0]["bin"] == b"xyz"


def test_a_version_id_is_sent_and_is_no_part_of_the_name(tmp_path):
    shard = write_tar(tmp_path / "0.tar", {"a.bin": b"A"}).read_bytes()
    files = {"/b/0.tar?versionId=v1": shard, "/b/x.bin?versionId=v%2B2": b"X"}

    def answer(request):
        return ranged(request, files[request.path]) if request.path in files else (404, {}, b"")

    with scripted(answer) as server:
        options = {"storage_options": {"endpoint_url": server.url}}
        assert mmload.Dataset("s3://b/0.tar?versionId=v1", **options)[0].key == "a"
        assert epoch(mmload.Dataset("s3://b/x.bin?versionId=v+2", **options)) == [("x", b"X")]


@pytest.mark.parametrize("is_overridden", [False, True])
def test_fsspecs_configuration_is_obeyed_unless_an_option_differs(monkeypatch, is_overridden):
    with scripted(lambda _: (200, {}, b"x")) as server, closed_port() as other:
        # If the configuration were ignored, the request must still stay on this machine.
        monkeypatch.setenv("AWS_ENDPOINT_URL", other)
        client = {"endpoint_url": other if is_overridden else server.url}
        configured = {"client_kwargs": client, "requester_pays": True}
        monkeypatch.setitem(fsspec.config.conf, "s3", configured)
        options = {"endpoint_url": server.url} if is_overridden else {}
        contents(rows_of(["s3://b/a.bin"], client_kwargs={"region_name": "eu-west-3"}, **options))
    assert server.requests[-1].headers["x-amz-request-payer"] == "requester"


def test_a_read_follows_a_bucket_to_its_region():
    def answer(request):
        if "/eu-west-3/s3/" in request.headers["Authorization"]:
            return 200, {}, b"x"
        body = b"<Error><Code>PermanentRedirect</Code></Error>"
        return 301, {"x-amz-bucket-region": "eu-west-3"}, body

    with scripted(answer) as server:
        assert contents(rows_of(["s3://b/a.bin"], endpoint_url=server.url)) == [b"x"]


def test_a_read_carries_the_payer_and_the_customers_key():
    extra = {"SSECustomerAlgorithm": "AES256", "SSECustomerKey": "k" * 32}
    with scripted(lambda _: (200, {}, b"x")) as server:
        options = {"requester_pays": True, "s3_additional_kwargs": extra}
        contents(rows_of(["s3://b/a.bin"], endpoint_url=server.url, **options))
    sent = {name.lower() for name in server.requests[-1].headers}
    assert {"x-amz-request-payer", "x-amz-server-side-encryption-customer-key-md5"} <= sent


def test_more_than_ten_reads_are_in_flight():
    together = threading.Barrier(40, timeout=PATIENCE)
    with scripted(lambda _: (200, {}, b"%d" % together.wait())) as server:
        dataset = rows_of([f"s3://b/{n}.bin" for n in range(40)], endpoint_url=server.url)
        assert len(set(contents(dataset))) == 40
