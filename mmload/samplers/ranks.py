"""Which of how many processes this one is."""

import dataclasses
import os

import torch.distributed

from mmload import options


@dataclasses.dataclass(frozen=True)
class Ranks:
    """The loader's `rank` and `world_size`. Those left out are looked up each time they are used.

    So a loader that is made before the process group is still split by rank.
    """

    rank: int | None
    world_size: int | None

    def __post_init__(self) -> None:
        if self.rank is not None:
            options.integer("rank", self.rank, least=0)
        if self.world_size is not None:
            options.integer("world_size", self.world_size)
            if self.rank is not None:
                self.now()

    def now(self) -> tuple[int, int]:
        """Return the rank and the world size."""
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            rank, world_size = torch.distributed.get_rank(), torch.distributed.get_world_size()
        else:
            rank, world_size = _from_environment("RANK", 0), _from_environment("WORLD_SIZE", 1)
        world_size = self.world_size or world_size
        if self.rank is not None or self.world_size == 1:
            rank = self.rank or 0
        if not 0 <= rank < world_size:
            raise ValueError(
                f"Rank {rank} does not exist in a world of {world_size}. Pass both rank= and "
                "world_size=, or set both RANK and WORLD_SIZE."
            )
        return int(rank), int(world_size)


def _from_environment(name: str, default: int) -> int:
    return int(os.environ.get(name) or default)
