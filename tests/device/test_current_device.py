"""The user's code runs on the rank's GPU, and the caller stays on its own."""

import pytest
import torch

import mmload
from mmload.pipeline.current_gpu import prefer_gpu


def note_gpu(values):
    return values | {"gpu": torch.cuda.current_device()}


def gpus_of(loader):
    return {int(batch["gpu"]) for batch in loader}


@pytest.mark.parametrize("option", ["transform", "batch_transform"])
@pytest.mark.parametrize("device", [None, "cuda"])
def test_transforms_run_on_the_ranks_gpu(numbers, last_gpu, threads, device, option):
    loader = numbers(4, threads=threads, device=device, **{option: note_gpu})
    torch.cuda.set_device(last_gpu)
    assert gpus_of(loader) == {last_gpu}


def test_warm_threads_follow_a_change_of_gpu(numbers, last_gpu):
    loader = numbers(9, threads=2, transform=note_gpu)
    for gpu in (0, last_gpu, 0):
        torch.cuda.set_device(gpu)
        assert gpus_of(loader) == {gpu}


def test_a_named_gpu_is_the_transforms_and_not_the_callers(numbers, last_gpu, threads):
    loader = numbers(2, threads=threads, device=f"cuda:{last_gpu}", transform=note_gpu)
    assert [(int(each["gpu"]), torch.cuda.current_device()) for each in loader] == [
        (last_gpu, 0)
    ] * 2


def test_the_drop_in_without_workers_leaves_the_callers_gpu(last_gpu):
    loader = mmload.DataLoader(range(2), num_workers=0, device=f"cuda:{last_gpu}")
    assert [torch.cuda.current_device() for _ in loader] == [0, 0]


def test_the_drop_ins_threads_run_on_the_ranks_gpu(last_gpu):
    def collate(_):
        return torch.cuda.current_device()

    torch.cuda.set_device(last_gpu)
    with mmload.DataLoader(range(2), num_workers=2, processes=0, collate_fn=collate) as loader:
        assert list(loader) == [last_gpu] * 2


def test_a_pipelines_stages_run_on_the_callers_gpu(last_gpu):
    async def on_the_loop(found):
        return [*found, torch.cuda.current_device()]

    pipeline = mmload.Pipeline([0]).map(lambda _: [torch.cuda.current_device()]).map(on_the_loop)
    torch.cuda.set_device(last_gpu)
    assert list(pipeline) == [[last_gpu, last_gpu]]


def test_a_loader_without_a_device_does_not_start_cuda(numbers, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: False)
    monkeypatch.setattr(torch.cuda, "_lazy_init", lambda: pytest.fail("It started CUDA."))
    assert len(list(numbers(2, threads=2))) == 2


def test_helpers_choose_the_ranks_gpu_without_making_a_context(monkeypatch):
    chosen = []
    monkeypatch.setattr(torch.cuda, "set_device", pytest.fail)
    assert callable(torch.cuda._maybe_exchange_device)  # It is private, so a release may drop it.
    monkeypatch.setattr(torch.cuda, "_maybe_exchange_device", chosen.append)
    for gpu in (None, 0, 3):
        prefer_gpu(gpu)
    assert chosen == [3]


@pytest.mark.gpu
def test_gpu_tensors_are_refused_before_forked_helpers_get_a_job(numbers):
    gain = torch.ones(1).cuda()
    loader = numbers(8, processes=2, transform=lambda sample: sample | {"gain": gain.cpu()})
    with pytest.raises(mmload.Error, match=r"CUDA.*processes=0"):
        list(loader)


@pytest.mark.gpu
@pytest.mark.parametrize("gpus", ["real"], indirect=True)
def test_helpers_put_tensors_on_the_ranks_gpu(numbers, last_gpu):
    def transform(sample):
        return {"gpu": torch.ones(1).cuda().device.index}

    torch.cuda.set_device(last_gpu)
    assert gpus_of(numbers(16, processes=2, threads=4, transform=transform)) == {last_gpu}
