"""The stored form of a loader's place, and the states that are refused."""

import io
import json
from pathlib import Path

import pytest
import torch

import mmload
from tests.ranks import Job, loader_of, remote, rows, write_shards

STATES = Path(__file__).with_name("states")
OF_DATA = ("local", "remote", "mix", "stream", "join", "files", "coco")
OF_SAMPLERS = ("buckets", "remote-buckets", "windows")


def coco_images(folder):
    images = [{"id": n, "file_name": f"{n}.jpg", "width": 8, "height": 8} for n in range(40)]
    captions = [{"id": n, "image_id": n, "caption": "x"} for n in range(40)]
    (folder / "coco.json").write_text(json.dumps({"images": images, "annotations": captions}))
    return mmload.Dataset(folder / "coco.json").map(lambda _: {"txt": "x"})


def stored_run(name, folder):
    """Return the dataset and the options of a state in `STATES`."""
    shards = remote(write_shards(folder, [25, 0, 15], "a"))
    stream = mmload.Stream(sorted(folder.glob("0[02].tar")), shuffle_buffer=5)
    return {
        "local": (rows(40), {"batch_size": 3}),
        "remote": (shards, {"batch_size": 3}),
        "mix": (mmload.mix([shards, rows(5, "b")], weights=[2, 1]), {"batch_size": 3}),
        "buckets": (rows(40), {"batch_sampler": mmload.Buckets(range(1, 41), max_total=70)}),
        "remote-buckets": (shards, {"batch_sampler": mmload.Buckets(range(1, 41), max_total=70)}),
        "windows": (shards, {"batch_sampler": mmload.Buckets(range(1, 41), max_total=70)}),
        "stream": (stream, {"batch_size": 3, "steps_per_epoch": 6}),
        "join": (mmload.join({"txt": shards, "other": rows(40, "a")}), {"batch_size": 3}),
        "files": (mmload.Dataset(folder / "00.tar", key="file"), {"batch_size": 3}),
        "coco": (coco_images(folder), {"batch_size": 3}),
    }[name]


@pytest.mark.parametrize("name", [*OF_DATA, *OF_SAMPLERS])
def test_a_stored_state_is_followed_by_the_same_keys(name, tmp_path):
    """If this fails, checkpoints in the field resume wrongly. Never write these files anew."""
    stored = json.loads((STATES / f"{name}-1.json").read_text())
    dataset, options = stored_run(name, tmp_path)
    rest = Job(dataset, 2, state=stored["state"], seed=7, **options)
    following = Job(dataset, 2, state=rest.state, seed=7, **options)
    assert [" ".join(job.keys) for job in (rest, following)] == stored["keys"]


def test_a_state_goes_through_a_torch_checkpoint():
    torch.save(Job(rows(9), steps=3).state, file := io.BytesIO())
    state = torch.load(io.BytesIO(file.getvalue()), weights_only=True)
    assert Job(rows(9), state=state).steps == 6


@pytest.mark.parametrize(
    ("dataset", "options", "message"),
    [
        (rows(10), {}, "other data"),
        (rows(9, "renamed"), {}, "other data"),
        (rows(9), {"seed": 1}, "seed=0, and this loader has seed=1"),
        (rows(9), {"shuffle": False}, "shuffle=True"),
        (rows(9), {"batch_sampler": lambda *_: [[0]]}, "has a batch_sampler"),
    ],
)
def test_the_state_of_another_loader_is_refused(dataset, options, message):
    with pytest.raises(mmload.StateError, match=message):
        loader_of(dataset, **options).load_state_dict(Job(rows(9), steps=3).state)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda state: None, "not a loader's state"),
        (lambda state: {"loader": state}, "not a loader's state"),
        (lambda state: state | {"version": 2}, "version 2, which is newer"),
        (lambda state: {"version": 1}, "lacks 'data'"),
        (lambda state: state | {"legs": "?"}, "changed after it was saved"),
    ],
)
def test_a_damaged_or_newer_state_is_refused(damage, message):
    with pytest.raises(mmload.StateError, match=message):
        loader_of(rows(9)).load_state_dict(damage(Job(rows(9), steps=3).state))


def test_a_refused_state_changes_nothing():
    before = (loader := loader_of(rows(9))).state_dict()
    with pytest.raises(mmload.StateError):
        loader.load_state_dict(Job(rows(9), steps=3, seed=1).state)
    assert loader.state_dict() == before
