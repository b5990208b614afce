import os
import types
import uuid

import pytest

from tests.storage.serving import isolate


@pytest.fixture(autouse=True)
def isolated(monkeypatch, cache_folder):
    isolate(monkeypatch, cache_folder)


@pytest.fixture(params=["moto", "seaweedfs"])
def bucket(request, tmp_path):
    """An empty bucket on each kind of server."""
    if request.param == "moto":
        return request.getfixturevalue("s3_server")(tmp_path)
    return request.getfixturevalue("real_bucket")


@pytest.fixture
def real_bucket(isolated):
    """An empty bucket on the server that `.ci/with-seaweedfs` starts."""
    if not (endpoint := os.environ.get("MMLOAD_TEST_S3_ENDPOINT")):
        pytest.skip("MMLOAD_TEST_S3_ENDPOINT is not set")
    assert endpoint.startswith("http://127.0.0.1:")
    import boto3

    key, secret, name = "dummy-owner", "dummy-owner-secret", f"test-{uuid.uuid4().hex}"
    client = boto3.Session(key, secret).client("s3", endpoint_url=endpoint)
    client.create_bucket(Bucket=name)
    yield types.SimpleNamespace(
        url=f"s3://{name}",
        storage_options={"key": key, "secret": secret, "endpoint_url": endpoint},
        upload=lambda key, data: client.put_object(Bucket=name, Key=key, Body=data),
    )
    client.close()
