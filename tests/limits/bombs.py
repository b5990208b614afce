"""Small inputs that claim or unpack to a great deal."""

import gzip
import io
import struct
import tarfile
import zlib

import numpy as np

import mmload
from mmload.testing import http_server, make_image
from mmload.testing.makers.audio import written as written_sound
from tests.making import load_all, write_tar
from tests.making_video import video
from tests.storage.serving import scripted

# Measuring a gzip file takes a second for each GB, so the defaults would be slow to reach.
LOWERED = mmload.Limits(file_size="150MB", manifest_size="150MB")
BOMBS = {}


def bomb(error, option):
    def register(function):
        BOMBS[function.__name__] = function, error, option

    return register


def swelling(byte=b"\0"):
    """Return gzip data that unpacks to 16 GiB."""
    return gzip.compress(byte * 2**22) * 2**12


def header(name, size, kind=tarfile.REGTYPE):
    member = tarfile.TarInfo(name)
    member.size, member.type = size, kind
    return member.tobuf(tarfile.GNU_FORMAT)


def written(path, data, size=None):
    """Write a file, with a hole that takes it up to `size`."""
    with path.open("wb") as file:
        file.write(data)
        file.truncate(size)
    return path


def load_cell(field, cell, **options):
    return load_all(mmload.Dataset([{"x": cell}], **options), {"x": field}, threads=0)


@bomb("SampleError", "max_pixels")
def picture(folder):
    png = bytearray(make_image(format="png"))
    png[16:24] = struct.pack(">II", 60_000, 60_000)
    png[29:33] = zlib.crc32(png[12:29]).to_bytes(4)
    load_cell(mmload.Image(), bytes(png))


@bomb("SampleError", "max_pixels")
def animation(folder):
    screen = b"GIF89a" + struct.pack("<HHBBB", 60_000, 60_000, 0, 0, 0)
    frame = b"," + struct.pack("<HHHHB", 0, 0, 1, 1, 0) + b"\x02\x02\x44\x01\0"
    load_cell(mmload.Image(), screen + frame * 10_000 + b";")


@bomb("SampleError", "decoded_size")
def resampled_sound(folder):
    sound = written_sound(np.zeros(6_000_000, np.int16), 2000, "FLAC")
    load_cell(mmload.Audio(sample_rate=192_000, channels=2), sound)


@bomb("SampleError", "decoded_size")
def all_frames(folder):
    load_cell(mmload.Video(size=2048), video(400))


@bomb("SampleError", "the header declares")
def array_header(folder):
    file = io.BytesIO()
    claim = {"descr": "<f8", "fortran_order": False, "shape": (2**37,)}
    np.lib.format.write_array_header_1_0(file, claim)
    load_cell(mmload.Array(), file.getvalue())


@bomb("SampleError", "file_size")
def gzip_part(folder):
    load_cell(mmload.Text(), {"path": "a.txt.gz", "bytes": swelling()}, limits=LOWERED)


@bomb("SampleError", "file_size")
def loose_file(folder):
    load_cell(mmload.Bytes(), written(folder / "a.bin", b"", 2**33))


@bomb("SampleError", "file_size")
def gzip_encoded_reply(folder):
    answer = 200, {"Content-Encoding": "gzip"}, swelling()
    with scripted(lambda request: answer) as server:
        load_cell(mmload.Bytes(), f"{server.url}/a.bin", limits=LOWERED)


@bomb("SampleError", "file_size")
def remote_file(folder):
    written(folder / "a.bin", b"", 2**33)
    with http_server(folder) as server:
        load_cell(mmload.Bytes(), f"{server.url}/a.bin")


@bomb("SampleError", "file_size")
def member_read_directly(folder):
    mmload.Dataset(written(folder / "a.tar", header("a.bin", 2**33), 2**33 + 3 * 512))[0]["bin"]


@bomb("SampleError", "file_size")
def member(folder):
    shard = written(folder / "a.tar", header("a.bin", 2**33), 2**33 + 3 * 512)
    load_all(shard, {"bin": mmload.Bytes()}, threads=0)


@bomb("DatasetError", "file_size")
def streamed_member(folder):
    list(
        mmload.Stream(written(folder / "a.tgz", gzip.compress(header("a.bin", 2**34)) + swelling()))
    )


@bomb("DatasetError", "file_size")
def streamed_hidden_member(folder):
    list(mmload.Stream(written(folder / "a.tgz", gzip.compress(header(".a", 2**34)) + swelling())))


@bomb("DatasetError", "file_size")
def streamed_padding(folder):
    list(mmload.Stream(written(folder / "a.tgz", swelling()), limits=LOWERED))


@bomb("DatasetError", "header_size")
def pax_header(folder):
    mmload.Dataset(written(folder / "a.tar", header("x", 2**32, tarfile.XHDTYPE), 2**33))


@bomb("DatasetError", "header_size")
def chain_of_long_names(folder):
    link = gzip.compress(header("x", 2**19, tarfile.GNUTYPE_LONGNAME) + b"n" * 2**19)
    list(mmload.Stream(written(folder / "a.tgz", link * 2**12)))


@bomb("DatasetError", "name_length")
def name(folder):
    mmload.Dataset(written(folder / "a.tar", header("n" * 500_000 + ".txt", 0) + bytes(1024)))


@bomb("DatasetError", "manifest_size")
def manifest(folder):
    mmload.Dataset(written(folder / "m.csv", b"path\n", 2**34))


@bomb("DatasetError", "manifest_size")
def gzip_manifest(folder):
    mmload.Dataset(written(folder / "m.csv.gz", swelling(b"a")), limits=LOWERED)


@bomb("SampleError", "json_depth")
def json_part(folder):
    write_tar(folder / "a.tar", {"a.json": b"[" * 10**7})
    load_all(folder / "a.tar", {"json": mmload.Value()}, threads=0)


@bomb("DatasetError", "json_depth")
def json_row(folder):
    mmload.Dataset(written(folder / "m.jsonl", b'{"a":' * 10**6))
