"""The adapter for S3 and compatible stores, on the client that s3fs sets up."""

import contextlib
import functools
from collections.abc import AsyncIterator, Mapping, Sequence
from typing import Any, NamedTuple

import mmload
from mmload_adapters.checked_reads import CheckedReads
from mmload_adapters.replies import Reply, Version, quoted

_PIECE = 2**20
_FOLDER_MARKERS = ("/", "_$folder$")


class _ListingToken(NamedTuple):
    """The token for a listing's next page, with the folders that earlier pages gave."""

    continuation: str
    folders: set[str]


class S3Adapter(CheckedReads):
    """An adapter that reads and lists the objects of S3 buckets."""

    schemes = ("s3", "s3a")

    def __init__(self, scheme: str, options: Mapping[str, Any]) -> None:
        from mmload_adapters.s3.client import Client

        super().__init__(scheme, options)
        self._client = Client(options)

    async def stat(self, url: str) -> mmload.Entry:
        bucket, key, version_id = _split(url)
        if not key:
            await self._client.call("list_objects_v2", Bucket=bucket, MaxKeys=1)
            return mmload.Entry(url, is_folder=True)
        try:
            reply = _reply(url, await self._client.head(bucket, key, version_id))
        except (FileNotFoundError, PermissionError):  # Which one depends on the right to list.
            if await self._is_folder(bucket, key):
                return mmload.Entry(url, is_folder=True)
            raise
        if not reply.size and await self._is_folder(bucket, key):  # An empty object may mark one.
            return mmload.Entry(url, is_folder=True)
        return mmload.Entry(url, reply.size, reply.version)

    async def list(
        self, url: str, depth: int | None, token: _ListingToken | None
    ) -> tuple[Sequence[mmload.Entry], _ListingToken | None]:
        bucket, key, _ = _split(url)
        prefix = key and key + "/"
        arguments = {"Delimiter": "/"} if depth == 1 else {}
        arguments |= {"ContinuationToken": token.continuation} if token else {}
        page = await self._client.call("list_objects_v2", Bucket=bucket, Prefix=prefix, **arguments)

        files, folders = [], set()
        objects = [{"Key": each["Prefix"]} for each in page.get("CommonPrefixes", ())]
        for each in objects + page.get("Contents", []):
            path = each["Key"][len(prefix) :]
            if depth and path.count("/") >= depth:
                folders.add("/".join(path.split("/")[:depth]))
            elif path and not path.endswith(_FOLDER_MARKERS):
                etag = quoted(each.get("ETag"))
                version = etag and str(Version(str(each["Size"]), etag))
                files.append(mmload.Entry(f"{url}/{path}", each["Size"], version))
        given = token.folders if token else set()
        files += [mmload.Entry(f"{url}/{name}", is_folder=True) for name in folders - given if name]
        if not page.get("IsTruncated"):
            return files, None
        if not page.get("NextContinuationToken"):
            raise OSError("the store cut a listing short, and did not say where it goes on")
        given |= folders
        return files, _ListingToken(page["NextContinuationToken"], given)

    @contextlib.asynccontextmanager
    async def get(self, url: str, range: str | None, etag: str | None) -> AsyncIterator[Reply]:
        bucket, key, version_id = _split(url)
        if not key:
            raise FileNotFoundError("this is a bucket, not a file")
        result = await self._client.call(
            "get_object", Bucket=bucket, Key=key, VersionId=version_id, Range=range, IfMatch=etag
        )
        if (body := result.get("Body")) is None:
            yield _reply(url, result)
            return
        with contextlib.closing(body):
            read = functools.partial(self._client.read, body, _PIECE)
            yield _reply(url, result)._replace(read=read)

    async def refresh(self) -> bool:
        return await self._client.refresh()

    async def close(self) -> None:
        await self._client.close()

    async def _is_folder(self, bucket: str, key: str) -> bool:
        try:
            page = await self._client.call(
                "list_objects_v2", Bucket=bucket, Prefix=key + "/", MaxKeys=1
            )
        except PermissionError as error:
            if getattr(error, "is_outage", False):  # Unlike a HEAD's, this reply gives a reason.
                raise
            return False
        return bool(page.get("Contents") or page.get("IsTruncated"))


def _split(url: str) -> tuple[str, str, str | None]:
    """Return the bucket, the key, and the object's version if the URL names one."""
    path, _, version_id = url.partition("?versionId=")
    bucket, _, key = path.partition("://")[2].partition("/")
    return bucket, key, version_id or None


def _reply(url: str, result: Mapping[str, Any]) -> Reply:
    metadata = result["ResponseMetadata"]
    return Reply(url, metadata["HTTPStatusCode"], metadata["HTTPHeaders"])


@mmload.hookimpl
def mmload_adapters() -> list[type[mmload.Adapter]]:
    return [S3Adapter]
