"""Both readers of tar shards, against `tarfile`."""

import io
import itertools
import tarfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

import mmload
from tests.making import write_tar
from tests.properties.damage import changed, cut, examples

BLOCK = 512

# A folder of 70 letters takes the prefix field in ustar, and an extra header in GNU and pax.
FOLDERS = st.sampled_from(["", "set/", "a b/c/", "é" * 70 + "/"])
KEYS = st.builds("{}{}".format, FOLDERS, st.text("ab0 é猫\n\udce9", min_size=1, max_size=9))
CONTENTS = st.sampled_from([b"", b"x", bytes(BLOCK), b"y" * (BLOCK + 1), bytes(3 * BLOCK)])
PARTS = st.dictionaries(st.sampled_from(["txt", "seg.png"]), CONTENTS, min_size=1)
SAMPLES = st.dictionaries(KEYS, PARTS, min_size=1, max_size=4)
FORMATS = st.sampled_from([tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])


@pytest.fixture
def shards(tmp_path):
    def packed(samples, kind):
        members = {f"{key}.{part}": data for key in samples for part, data in samples[key].items()}
        return write_tar(tmp_path / "whole.tar", members, kind).read_bytes()

    return st.builds(packed, SAMPLES, FORMATS)


@pytest.fixture(params=[mmload.Dataset, mmload.Stream])
def read(request, tmp_path):
    numbers = itertools.count()

    def samples_of(shard):
        (path := tmp_path / f"{next(numbers)}.tar").write_bytes(shard)
        return [(sample.key, dict(sample)) for sample in request.param(path)]

    return samples_of


def by_tarfile(shard):
    samples = {}
    with tarfile.open(fileobj=io.BytesIO(shard)) as archive:
        for member in archive:
            folder, slash, name = member.name.rpartition("/")
            stem, _, part = name.partition(".")
            if part and "/." not in f"/{member.name}":
                parts = samples.setdefault(folder + slash + stem, {})
                parts[part.lower()] = archive.extractfile(member).read()
    return list(samples.items())


def layout(shard):
    """Return where the headers lie, where the records of pax and GNU do, and where it all ends."""
    headers, records = [], []
    with tarfile.open(fileobj=io.BytesIO(shard)) as archive:
        for member in archive:
            last = member.offset_data - BLOCK
            headers += [start + n for start in {member.offset, last} for n in range(BLOCK)]
            records += [n for n in range(member.offset + BLOCK, last) if shard[n]]
        return headers, records, archive.offset + 2 * BLOCK


@examples(25)
@given(data=st.data())
def test_a_whole_shard_reads_as_in_tarfile(shards, read, data):
    shard = data.draw(shards)
    assert read(shard) == by_tarfile(shard)


@examples(40)
@given(data=st.data())
def test_a_cut_shard_is_refused(shards, read, data):
    shard = data.draw(shards)
    end = layout(shard)[2]
    between_blocks = st.sampled_from(range(0, end, BLOCK)).map(lambda size: shard[:size])
    with pytest.raises(mmload.DatasetError, match=r"\d\.tar: .*cut short"):
        read(data.draw(between_blocks | cut(shard[:end])))


@examples(40)
@given(data=st.data())
def test_a_changed_header_is_refused_or_means_the_same(shards, read, data):
    shard = data.draw(shards)
    harmed = data.draw(changed(shard, layout(shard)[0]))
    try:
        samples = read(harmed)
    except mmload.DatasetError:
        return
    # The checksum covers all but its own field, which may end in either way.
    (place,) = (n for n in range(len(shard)) if shard[n] != harmed[n])
    assert (place % BLOCK in range(148, 156), samples) == (True, by_tarfile(shard))


@pytest.mark.parametrize("kind", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
@pytest.mark.parametrize("size", [2**40, 2**63, 2**80])
def test_a_size_past_any_file_is_refused(read, kind, size):
    member = tarfile.TarInfo("a.txt")
    member.size = size
    with pytest.raises(mmload.DatasetError, match=r"\d\.tar"):
        read(member.tobuf(kind) + bytes(2 * BLOCK))


@pytest.mark.parametrize("kind", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
@examples(30)
@given(data=st.data())
def test_a_changed_long_name_is_refused_or_reads_as_in_tarfile(tmp_path, read, kind, data):
    """No checksum covers these records, so another name is as good as the first."""
    members = {"a.txt": "A", "é" * 60 + "/b.txt": "B", "c.txt": "C"}
    shard = write_tar(tmp_path / "whole.tar", members, kind).read_bytes()
    records = layout(shard)[1]
    harmed = data.draw(changed(shard, records[:12] + records[-8:]))
    try:
        samples = read(harmed)
    except mmload.DatasetError:
        return
    assert samples == by_tarfile(harmed)
