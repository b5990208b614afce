"""Who takes part in each of the three races, and what mmload should reach."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from benchmarks.harness import Contestant, Target

PACKAGE = "benchmarks.gpu.contestants"
RACES = ("loading", "training", "drop-in")


@dataclass(frozen=True, kw_only=True)
class Race:
    """Contestants that do the same job.

    Attributes:
        consumer: The class of `consumers` that takes their batches.
        yardstick: The contestant whose rate the others are shown as a share of.
        most_cores: The cores that a contestant should keep busy at most, by its name.
    """

    name: str
    consumer: str
    yardstick: str
    contestants: Sequence[Contestant]
    targets: Sequence[Target]
    most_cores: Mapping[str, float] = field(default_factory=dict)


def races(loader: Mapping[str, Any], *, on_gpu: bool) -> list[Race]:
    """Return the races. `loader` holds extra options for every `mmload.Loader`."""
    settings = ", ".join(f"{name}={value}" for name, value in loader.items()) or "default settings"
    decode = "cuda" if on_gpu else "cpu"
    stock = _contestant(
        "stock",
        "DataLoader, a worker per core, pinned; ImageFolder, Pillow, normalised in the workers",
        "stock:epochs",
    )
    tuned = _contestant(
        "tuned",
        "the same with TorchCodec's decode_jpeg and v2 on uint8, normalised on the device",
        "tuned:epochs",
    )
    default = _contestant("mmload", settings, "with_mmload:built_in", **loader)
    nvjpeg = _contestant(
        "mmload-cuda",
        f'{settings}, decode="{decode}"',
        "with_mmload:built_in",
        decode=decode,
        **loader,
    )
    loading = Race(
        name="loading",
        consumer="Discard",
        yardstick="stock",
        contestants=[
            stock,
            tuned,
            _contestant(
                "spdl",
                "a thread per core, tuned's decoder and transforms, pinned in the pipeline",
                "with_spdl:epochs",
            ),
            _contestant(
                "dali",
                "mixed decoding of the crop alone; resize, flip and normalisation on the device",
                "with_dali:epochs",
            ),
            default,
            _contestant(
                "mmload-threads",
                f"{settings}, but processes=0",
                "with_mmload:built_in",
                **{**loader, "processes": 0},
            ),
            nvjpeg,
        ],
        targets=[
            Target("mmload", ("stock",), 1.6),
            Target("mmload", ("tuned",), 1),
            Target("mmload", ("stock", "tuned"), 1, "peak_memory_mb"),
            Target("mmload-cuda", ("stock",), 4),
        ],
        most_cores={"mmload-cuda": 3},
    )
    model = "ResNet-50" if on_gpu else "a tiny model"
    training = Race(
        name="training",
        consumer="Train",
        yardstick="no-loading",
        contestants=[
            _contestant(
                "no-loading",
                f"{model} (bf16, channels-last, SGD) on one batch that stays on the device",
                "no_loading:epochs",
            ),
            stock,
            tuned,
            default,
            nvjpeg,
        ],
        targets=[
            Target("mmload", ("no-loading",), 0.9),
            Target("mmload-cuda", ("no-loading",), 0.88),
        ],
    )
    drop_in = Race(
        name="drop-in",
        consumer="Discard",
        yardstick="torch-v2",
        contestants=[
            _contestant(
                "torch-v2",
                "stock's DataLoader on ImageFolder, with a v2 chain that includes ColorJitter",
                "v2_chain:epochs",
            ),
            _contestant(
                "mmload-transform",
                f"{settings}, the same chain in Image(transform=)",
                "with_mmload:transform",
                **loader,
            ),
            _contestant(
                "mmload-dataloader",
                "mmload.DataLoader(device=) with default settings, on the same ImageFolder",
                "with_mmload:data_loader",
            ),
        ],
        targets=[
            Target("mmload-transform", ("torch-v2",), 0.95),
            Target("mmload-dataloader", ("torch-v2",), 0.95),
        ],
    )
    return [loading, training, drop_in]


def _contestant(name: str, setup: str, entry: str, /, **options: Any) -> Contestant:
    return Contestant(
        name=name,
        setup=setup,
        entry=f"{PACKAGE}.{entry}",
        output="float32",
        options=options,
        optional=not name.startswith("mmload"),
    )
