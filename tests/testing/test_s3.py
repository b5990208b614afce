"""What only the S3 server does, as boto3 sees it."""

import os
import sys

import boto3
import pytest

import mmload
from mmload import testing


def client_of(server):
    options = server.storage_options
    return boto3.client(
        "s3",
        aws_access_key_id=options["key"],
        aws_secret_access_key=options["secret"],
        endpoint_url=options["endpoint_url"],
    )


def bucket_of(server):
    return server.url.removeprefix("s3://")


def test_the_bucket_holds_the_folder_and_what_is_uploaded(s3_server, folder):
    server = s3_server(folder)
    server.upload("a.bin", b"new")
    server.upload("c %?é", "text")
    listed = client_of(server).list_objects_v2(Bucket=bucket_of(server))["Contents"]
    assert {each["Key"]: each["Size"] for each in listed} == {
        "a.bin": 3,
        "c %?é": 4,
        "sub/b.txt": 6,
    }


def test_a_client_may_write(s3_server, folder):
    server = s3_server(folder)
    client, place = client_of(server), {"Bucket": bucket_of(server), "Key": "c %?é"}
    client.put_object(Body=b"written", **place)
    assert client.get_object(**place)["Body"].read() == b"written"


def test_two_servers_do_not_see_each_other(s3_server, folder):
    one, other = s3_server(folder), s3_server(folder)
    client = client_of(one)
    assert [each["Name"] for each in client.list_buckets()["Buckets"]] == [bucket_of(one)]
    with pytest.raises(client.exceptions.NoSuchBucket):
        client.get_object(Bucket=bucket_of(other), Key="a.bin")


def test_the_metadata_service_is_off_while_any_server_runs(folder, monkeypatch):
    monkeypatch.delenv("AWS_EC2_METADATA_DISABLED", raising=False)
    first = testing.s3_server(folder).__enter__()
    with testing.s3_server(folder):
        first.__exit__()
        assert os.environ["AWS_EC2_METADATA_DISABLED"] == "true"
    assert "AWS_EC2_METADATA_DISABLED" not in os.environ


def test_without_moto_the_error_names_the_extra(s3_server, folder, monkeypatch):
    monkeypatch.delitem(sys.modules, "mmload.testing.moto_bucket", raising=False)
    monkeypatch.setitem(sys.modules, "moto.moto_server.werkzeug_app", None)
    with pytest.raises(mmload.Error, match=r"pip install .*\[testing\]"):
        s3_server(folder)
