"""How a project can test its own loader against S3, with no account and no network.

    pytest examples/test_against_s3.py

Needs the `[s3,testing]` extras. The fixtures `s3_server` and `make_shards` come with mmload.
"""

import pytest

import mmload
from mmload.testing import check_resume

KEYS = [f"{number:06}" for number in range(22)]


def training_loader(url, storage_options, **options):
    """The code under test, which your project would import."""
    dataset = mmload.Dataset(
        f"{url}/shard-{{000..002}}.tar",
        storage_options=storage_options,
        retry=mmload.Retry(backoff=0.001),  # Tests need not pause as long as a real job.
    )
    fields = {
        "image": mmload.Image(size=32, crop="random_resized", flip=True),
        "label": mmload.Label(),
        "key": mmload.Key(),
    }
    return mmload.Loader(dataset, fields, batch_size=4, shuffle=True, **options)


@pytest.fixture
def bucket(s3_server, make_shards, tmp_path, monkeypatch):
    monkeypatch.setenv("MMLOAD_CACHE_DIR", str(tmp_path / "cache"))  # For the shards' indexes.
    return s3_server(make_shards(tmp_path / "shards", samples=len(KEYS), shards=3))


def epoch(bucket, **options):
    with training_loader(bucket.url, bucket.storage_options, **options) as loader:
        return list(loader)


def keys(batches):
    return [key for batch in batches for key in batch["key"]]


def test_batches_are_what_the_model_expects(bucket):
    batch = epoch(bucket)[0]
    assert batch["image"].shape == (4, 3, 32, 32)
    assert batch["label"].tolist() == [int(key) % 4 for key in batch["key"]]


def test_two_ranks_share_the_samples_in_as_many_steps(bucket):
    first, second = (epoch(bucket, rank=rank, world_size=2) for rank in range(2))
    assert len(first) == len(second)
    assert sorted(keys(first + second)) == KEYS


def test_throttling_and_broken_connections_lose_nothing(bucket):
    bucket.inject(503, "drop", "cut", every=2)  # Every request fails once.
    assert sorted(keys(epoch(bucket))) == KEYS
    assert {request.fault for request in bucket.requests} >= {503, "drop", "cut"}


def test_a_revoked_key_stops_the_run(bucket):
    with training_loader(bucket.url, bucket.storage_options, on_error="skip") as loader:
        bucket.inject(403)
        with pytest.raises(mmload.StorageError, match="AccessDenied"):
            list(loader)


def test_a_checkpoint_resumes_with_the_same_batches(bucket):
    check_resume(lambda: training_loader(bucket.url, bucket.storage_options), steps=[2])
