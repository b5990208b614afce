"""Batches reach a device whole, and stay the user's there."""

import collections
import dataclasses
import types

import numpy as np
import pytest
import torch
from torch.nn.utils.rnn import pack_sequence

import mmload
from tests.making import encoded, load_all

Pair = collections.namedtuple("Pair", "left right")
DEVICES = ["meta", pytest.param("cuda", marks=pytest.mark.gpu)]


@dataclasses.dataclass(frozen=True)
class Box:
    content: torch.Tensor


def flat_pictures(count):
    """Return pictures whose every pixel is their number."""
    pixels = (np.full((8, 8, 3), number, np.uint8) for number in range(count))
    return mmload.Dataset([{"image": encoded(each)} for each in pixels])


@pytest.mark.parametrize("threads", [0, 2])
@pytest.mark.parametrize("device", DEVICES)
def test_a_loader_puts_its_tensors_on_the_device(device, threads):
    fields = {"image": mmload.Image(size=8), "key": mmload.Key()}
    batch = load_all(flat_pictures(2), fields, device=device, threads=threads)
    assert (batch["image"].device.type, batch["key"]) == (device, ["0", "1"])


@pytest.mark.parametrize("device", DEVICES)
def test_prefetch_copies_nested_tensors(device):
    one = torch.ones(2)
    (batch,) = mmload.prefetch([{"pair": Pair([one], (Box(one), "text")), "n": 3}], device)
    (left,), (box, text) = batch["pair"].left, batch["pair"].right
    assert (left.device.type, box.content.device.type, text, batch["n"]) == (
        device,
        device,
        "text",
        3,
    )


@pytest.mark.parametrize("device", DEVICES)
def test_a_packed_sequence_keeps_its_sizes_on_the_cpu(device):
    packed = pack_sequence([torch.ones(1), torch.ones(2)], enforce_sorted=False)
    (batch,) = mmload.prefetch([{"x": packed}], device)
    assert [each.device.type for each in batch["x"]] == [device, "cpu", device, device]


@pytest.mark.parametrize("device", DEVICES)
def test_a_value_with_a_method_to_moves_itself(device):
    @dataclasses.dataclass
    class Graph:
        nodes: torch.Tensor
        sizes: torch.Tensor

        def to(self, device):  # In place, and so it returns nothing.
            self.nodes = self.nodes.to(device)

    (([graph], kind),) = mmload.prefetch([([Graph(torch.ones(2), torch.ones(1))], Graph)], device)
    assert (graph.nodes.device.type, graph.sizes.device.type, kind) == (device, "cpu", Graph)


class Encoding(collections.UserDict):
    def to(self, device):
        return self


@pytest.mark.parametrize(
    "wrap",
    [
        collections.deque,
        lambda items: types.MappingProxyType({0: items[0]}),
        lambda items: Encoding({0: items[0]}),
    ],
)
def test_other_containers_leave_no_tensor_behind(wrap):
    (batch,) = mmload.prefetch([wrap([[torch.ones(1)]])], "meta")
    assert batch[0][0].is_meta


@pytest.mark.parametrize("device", ["cpu", *DEVICES])
def test_prefetch_keeps_the_order_and_the_length_and_can_loop_again(device):
    batches = mmload.prefetch([torch.zeros(n) for n in range(5)], device)
    assert len(batches) == 5
    assert [len(each) for each in [*batches, *batches]] == [*range(5)] * 2


def test_prefetch_is_also_an_iterator():
    batches = mmload.prefetch(iter(range(4)), "meta")
    assert [next(batches), next(batches), *batches] == [0, 1, 2, 3]


def test_prefetch_passes_an_error_on():
    with pytest.raises(ZeroDivisionError):
        list(mmload.prefetch((1 / n for n in (1, 0)), "meta"))


def test_a_missing_gpu_is_a_clear_error(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    with pytest.raises(mmload.Error, match="needs a CUDA GPU"):
        mmload.Loader(flat_pictures(1), {"image": mmload.Image()}, device="cuda")
    with pytest.raises(mmload.Error, match="needs a CUDA GPU"):
        mmload.prefetch([], "cuda")


@pytest.mark.gpu
@pytest.mark.parametrize("processes", [0, 2])
@pytest.mark.parametrize("own_stream", [False, True])
def test_a_dropped_batch_is_not_overwritten_under_queued_kernels(processes, own_stream):
    fields = {"image": mmload.Image(size=256, dtype="float32")}
    loader = mmload.Loader(
        flat_pictures(240), fields, batch_size=4, device="cuda", processes=processes
    )
    seen = []
    with loader, torch.cuda.stream(torch.cuda.Stream() if own_stream else None):
        for batch in loader:
            torch.cuda._sleep(20_000_000)
            seen.append(torch.stack(batch["image"].flatten(1).aminmax(dim=1)))
            del batch
        levels = (torch.cat(seen, dim=1) * 255).round().tolist()
    assert levels == [list(range(240))] * 2


@pytest.mark.gpu
def test_prefetch_copies_before_its_source_reuses_memory():
    def reusing():
        memory = torch.empty(2**20, pin_memory=True)
        return (memory.fill_(number) for number in range(50))

    sums = []
    for batch in mmload.prefetch(reusing(), "cuda"):
        torch.cuda._sleep(5_000_000)
        sums.append(batch.mean())
    assert torch.stack(sums).tolist() == list(range(50))


@pytest.mark.gpu
def test_a_step_can_be_captured_as_a_graph_while_the_loader_works():
    fields = {"image": mmload.Image(size=512, dtype="float32")}
    with mmload.Loader(flat_pictures(64), fields, batch_size=8, device="cuda") as loader:
        batches = iter(loader)
        static, graph = next(batches)["image"].clone(), torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, capture_error_mode="thread_local"):
            for _ in range(2000):
                top = static.max()
        for batch in batches:
            static.copy_(batch["image"])
            graph.replay()
    assert round(top.item() * 255) == 63
