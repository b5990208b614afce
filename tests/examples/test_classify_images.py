"""`tests/integrations/test_torchrun.py` also kills this example, and resumes it on fewer ranks."""

import contextlib
from unittest import mock

import classify_images
import pytest
import torch
import torch.distributed as dist
import toy_data
import typer

from mmload.testing import make_shards
from tests.examples.reports import last_validation, losses
from tests.integrations.jobs import LOOPBACK, torchrun

pytestmark = pytest.mark.slow


@pytest.fixture
def run(monkeypatch):
    """Return `main` on the CPU, which leaves no process group behind however it ends."""
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", LOOPBACK)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)

    def run(*arguments, **options):
        try:
            classify_images.main(*arguments, **options)
        finally:
            if dist.is_initialized():
                dist.destroy_process_group()

    return run


@contextlib.contextmanager
def interrupted_after(steps):
    effects = [mock.DEFAULT] * steps + [KeyboardInterrupt]
    loss = mock.Mock(wraps=torch.nn.functional.cross_entropy, side_effect=effects)
    with mock.patch("torch.nn.functional.cross_entropy", loss), pytest.raises(KeyboardInterrupt):
        yield


def test_it_learns_under_torchrun(tmp_path):
    status, output = torchrun(2, "examples/classify_images.py", tmp_path)
    assert status == 0, output
    assert losses(output)[-1] < losses(output)[0] / 3
    right, count = last_validation(output)
    assert count == 84 and right > count * 2 / 3


def test_a_resumed_run_ends_with_the_weights_of_an_unbroken_one(run, tmp_path):
    source, _ = toy_data.class_folders(tmp_path)
    options = {"epochs": 2, "batch_size": 64, "save_every": 2}
    run(source, output=tmp_path / "whole", **options)
    with interrupted_after(5):
        run(source, output=tmp_path / "broken", **options)
    assert torch.load(tmp_path / "broken" / "latest.pt")["loader"]["step"] == 4
    run(source, output=tmp_path / "broken", **options)
    whole, broken = (torch.load(tmp_path / name / "latest.pt") for name in ("whole", "broken"))
    torch.testing.assert_close(broken["model"], whole["model"], rtol=0, atol=0)


def test_labels_that_are_numbers_need_their_count(run, tmp_path):
    with pytest.raises(typer.BadParameter, match="--classes"):
        run(str(make_shards(tmp_path, samples=20)), output=tmp_path)
