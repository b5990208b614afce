"""Side streams neither read a tensor too early, nor reuse its memory too early."""

import itertools
from types import SimpleNamespace

import pytest
import torch

import mmload
from tests.device.simulation import addresses_of
from tests.making import jpeg, load_all

pytestmark = pytest.mark.filterwarnings("ignore:Sparse")


class Movable:
    __slots__ = ("inner",)

    def __init__(self, tensor):
        self.inner = SimpleNamespace(parts={"x": [tensor]})

    def to(self, device):
        return Movable(self.inner.parts["x"][0].to(device))


@pytest.fixture
def recorded(gpus, monkeypatch):
    """The stream on which each block of memory was last recorded, by its address."""

    def record_stream(tensor, stream):
        original(tensor, stream)
        streams.update(dict.fromkeys(addresses_of(tensor), stream))

    original, streams = torch.Tensor.record_stream, {}
    monkeypatch.setattr(torch.Tensor, "record_stream", record_stream)
    return streams


def written_late(gpus):
    """Return a tensor on the GPU that will be 1, and is still 0."""
    tensor = torch.zeros(1).cuda()
    gpus.delayed(lambda: tensor.fill_(1))
    return tensor


@pytest.mark.parametrize("own_stream", [False, True])
def test_a_source_reads_what_the_loop_has_queued_before(gpus, own_stream):
    with torch.cuda.stream(torch.cuda.Stream() if own_stream else None):
        table = written_late(gpus)
        batches = mmload.prefetch((table + n for n in range(3)), "cuda")
        assert [batch.item() for batch in batches] == [1, 2, 3]


def test_a_source_reads_what_the_loop_queues_later(gpus):
    table = torch.zeros(1).cuda()
    batches = mmload.prefetch((table.clone() for _ in itertools.count()), "cuda", ahead=1)
    next(batches)
    gpus.delayed(lambda: table.fill_(1))
    assert [next(batches), next(batches)][-1].item() == 1
    batches.close()


def test_a_sources_own_kernels_have_run(gpus):
    (batch,) = mmload.prefetch((written_late(gpus) for _ in range(1)), "cuda")
    assert batch.item() == 1


def test_normalizing_waits_for_the_kernels_of_a_transform(gpus, threads):
    def transform(_):
        return written_late(gpus).view(1, 1, 1)

    image = mmload.Image(transform=transform, normalize=(0, 0.5), many=True)
    dataset = mmload.Dataset([{"image": jpeg()}])
    ((pixel,),) = load_all(dataset, {"image": image}, device="cuda", threads=threads)["image"]
    assert pixel.max().item() == 2


def test_a_transform_after_gpu_decoding_reads_what_was_queued_before(gpus):
    pytest.importorskip("torchcodec", reason="TorchCodec needs torch 2.11")
    gain = written_late(gpus)
    image = mmload.Image(size=8, decode="cuda", transform=lambda image: image * gain)
    assert load_all(mmload.Dataset([{"image": jpeg()}]), {"image": image}, device="cuda")[
        "image"
    ].any()


def test_a_batch_from_the_cpu_does_not_wait_for_the_training_step(numbers, cuda, monkeypatch):
    waits = []
    monkeypatch.setattr(torch.cuda.Stream, "wait_stream", lambda *streams: waits.append(streams))
    assert [batch["n"].is_cuda for batch in numbers(2, device=cuda)] == [True, True]
    assert not waits


def test_tensors_inside_objects_are_recorded_on_the_loops_stream(recorded):
    def source():
        plain = SimpleNamespace(x=torch.ones(2).cuda())
        plain.itself = plain
        yield plain, Movable(torch.ones(2))

    with torch.cuda.stream(stream := torch.cuda.Stream()):
        ((plain, movable),) = mmload.prefetch(source(), "cuda")
    addresses = addresses_of(plain.x) | addresses_of(movable.inner.parts["x"][0])
    assert recorded == dict.fromkeys(addresses, stream)


@pytest.mark.parametrize(
    "make",
    [
        lambda: torch.eye(600).to_sparse(),
        lambda: torch.eye(600).to_sparse_csr(),
        lambda: torch.ones(1).expand(2**20),
    ],
    ids=["coo", "csr", "expanded"],
)
def test_unusual_tensors_arrive_and_are_recorded(recorded, make):
    (batch,) = mmload.prefetch([make()], "cuda")
    assert batch.is_cuda
    assert torch.equal(batch.to_dense().cpu(), make().to_dense())
    assert recorded.keys() == addresses_of(batch)


@pytest.mark.gpu
@pytest.mark.filterwarnings("ignore:The PyTorch API of nested")
@pytest.mark.parametrize("layout", [torch.strided, torch.jagged], ids=str)
def test_nested_tensors_arrive(layout):
    nested = torch.nested.nested_tensor([torch.ones(2**20), torch.ones(3)], layout=layout)
    (batch,) = mmload.prefetch([nested], "cuda")
    assert [(row.is_cuda, row.sum().item()) for row in batch.unbind()] == [(True, 2**20), (True, 3)]


@pytest.mark.gpu
def test_a_dropped_object_is_not_overwritten_under_queued_kernels():
    means = []
    for batch in mmload.prefetch((Movable(torch.full((2**20,), n / 1)) for n in range(50)), "cuda"):
        torch.cuda._sleep(5_000_000)
        means.append(batch.inner.parts["x"][0].mean())
        del batch
    assert torch.stack(means).tolist() == list(range(50))
