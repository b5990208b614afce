"""`Limits`: how much input mmload and its plugins take before they refuse it."""

import dataclasses

from mmload import options
from mmload.errors import SampleError

_UNITS = {"name_length": "characters", "json_depth": "levels"}


@dataclasses.dataclass(frozen=True, init=False)
class Limits:
    """Bounds on what one bad file can cost. Give them to a `Dataset` or a `Stream` as `limits=`.

    Sizes are bytes, or text such as `"8GB"`. The attributes are whole numbers.

    Args:
        file_size: One file or member of a sample, as stored and once it is unpacked.
        decoded_size: One decoded picture, sound or clip.
        manifest_size: One manifest, once it is unpacked.
        header_size: The extended headers of one member of a shard.
        name_length: The characters in a member's name.
        json_depth: How deeply the lists and objects of a JSON part or row are nested.
    """

    file_size: int
    decoded_size: int
    manifest_size: int
    header_size: int
    name_length: int
    json_depth: int

    def __init__(
        self,
        *,
        file_size: int | str = "2GB",
        decoded_size: int | str = "4GB",
        manifest_size: int | str = "8GB",
        header_size: int | str = "1MiB",
        name_length: int = 4096,
        json_depth: int = 128,
    ) -> None:
        vars(self).update(
            file_size=options.size("file_size", file_size),
            decoded_size=options.size("decoded_size", decoded_size),
            manifest_size=options.size("manifest_size", manifest_size),
            header_size=options.size("header_size", header_size),
            name_length=options.integer("name_length", name_length),
            json_depth=options.integer("json_depth", json_depth),
        )

    def check(self, name: str, amount: int, subject: str) -> None:
        """Raise a `SampleError` that says what to do, if an amount is over the limit of this name.

        A plugin calls it before it takes the memory, as in
        `request.limits.check("decoded_size", 12 * points, "the point cloud")`.
        """
        if amount > (limit := getattr(self, name)):
            raise SampleError(
                f"{subject} has at least {amount:,} {_UNITS.get(name, 'bytes')}, which is over "
                f"{name}={limit:_}. If that is real, give the Dataset or Stream "
                f"limits=mmload.Limits({name}=...), or the command --limit {name}=..."
            )


DEFAULT_LIMITS = Limits()
