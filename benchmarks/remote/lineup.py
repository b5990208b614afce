"""Who takes part in the remote race, and what mmload should reach."""

from benchmarks.harness import Contestant, Target
from benchmarks.remote.workload import RemoteWorkload

PACKAGE = "benchmarks.remote.contestants"

REMOTE_SHARDS = ("mmload-http", "mmload-s3")
QUARTER_CACHE = "mmload-quarter"
FULL_CACHES = ("mmload-memory", "mmload-memory-float32", "mmload-center-memory", "mmload-disk")
UNCACHED = {
    "mmload-memory": "mmload-http",
    "mmload-quarter": "mmload-http",
    "mmload-disk": "mmload-http",
    "mmload-center-memory": "mmload-center",
}


def contestants(workload: RemoteWorkload) -> list[Contestant]:
    """Return the line-up."""
    decoded, stored = workload.decoded_bytes(), workload.stored_bytes()
    return [
        _ours("local", "default settings, shards on disk, index kept", scheme="file"),
        _ours("http", "the same shards over HTTP"),
        _ours("s3", "the same shards over S3", scheme="s3"),
        _contestant(
            "webdataset",
            "the same shards over HTTP (curl), a persistent worker per core, TorchCodec, v2",
            "with_webdataset",
        ),
        _ours("loose-http", "a file per sample over HTTP, from rows of URL and label", loose=True),
        _ours("loose-s3", "class folders over S3", scheme="s3", loose=True),
        _contestant(
            "dataloader",
            "a file per sample over HTTP, kept alive; a persistent worker per core, TorchCodec, v2",
            "with_dataloader",
        ),
        _ours("memory", "mmload-http, with memory for all the pixels", memory=2 * decoded),
        _ours("memory-float32", "mmload-memory, normalised", memory=2 * decoded, normalize=True),
        Contestant(
            name="stock",
            setup="the image race's stock recipe, on class folders on disk, normalised",
            entry="benchmarks.images.contestants.stock:epochs",
            output="float32",
        ),
        _ours("quarter", "mmload-http, with memory for a quarter of them", memory=decoded // 4),
        _ours("disk", "mmload-http, with disk for all the shards", disk=2 * stored),
        _ours(
            "center", "mmload-http with a centre crop and no flip, as in validation", train=False
        ),
        _ours("center-memory", "mmload-center, all in memory", train=False, memory=2 * decoded),
    ]


def targets() -> list[Target]:
    """Return the targets on rates. `findings` has the others."""
    return [
        *(Target(name, ("mmload-local",), 0.8) for name in REMOTE_SHARDS),
        Target("mmload-loose-http", ("dataloader",), 5),
        Target("mmload-loose-s3", ("dataloader",), 5),
        Target("mmload-memory", ("mmload-http",), 4),
        Target("mmload-memory-float32", ("stock",), 16),
        Target("mmload-memory", ("stock",), 16),
        Target("mmload-center-memory", ("mmload-center",), 4),
    ]


def _ours(name: str, setup: str, **options: object) -> Contestant:
    return _contestant(f"mmload-{name}", setup, "with_mmload", **options)


def _contestant(name: str, setup: str, module: str, **options: object) -> Contestant:
    entry = f"{PACKAGE}.{module}:epochs"
    options = {"name": name, **options}
    output = "float32" if options.get("normalize") else "uint8"
    return Contestant(
        name=name,
        setup=setup,
        entry=entry,
        output=output,
        options=options,
        optional=module != "with_mmload",
    )
