"""A stage: a planner's part in a schedule whose loop and threads the driver owns."""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pyonednn.base.integers import ceil_div
from pyonednn.base.sizes import Size
from pyonednn.execution.schedule import ScheduleBuilder
from pyonednn.planning.epilogue import Epilogue
from pyonednn.planning.spans import Region, even_size
from pyonednn.planning.view import View
from pyonednn.values.geometry import Axis

Block = tuple[int, ...]
"""The most outputs of one task, on each axis."""


class Cost(NamedTuple):
    """Of one block."""

    cycles: float
    working_set: int = 0
    """The bytes that it comes back to, which should stay in L2."""
    shared_cycles: float = math.inf
    """For a stage that can share one block among all threads."""


class Work(ABC):
    """What it takes to split a stage into tasks."""

    extents: tuple[Size, ...]
    """Of the output."""
    granule: tuple[int | None, ...]
    """A block starts at multiples of these. With None, it has one index of that axis."""

    def blocks(self, extents: Block, threads: int) -> Iterable[Block]:
        """Those worth trying, for an output of `extents`."""
        granules = zip(extents, self.granule, strict=True)
        return itertools.product(*(block_sizes(n, g, threads) if g else [1] for n, g in granules))

    @abstractmethod
    def cost(self, block: Block) -> Cost: ...


class Stage(Work):
    """Computes any block of its output from a view of its source, and ends in an epilogue."""

    last_axis_first = False
    """Whether neighbouring tasks, which one thread takes, share their part of the last axis."""

    @property
    def reads(self) -> Sequence[Axis | Size]:
        """For each axis of the source: how outputs slide over it, or its extent if all read all."""
        raise NotImplementedError(f"{type(self).__name__} cannot follow another stage")

    def prepare(self, s: ScheduleBuilder, block: Block) -> None:
        """Records what precedes all tasks."""

    @abstractmethod
    def emit(self, s: ScheduleBuilder, region: Region, src: View, epilogue: Epilogue) -> None:
        """Records one task. The views' origins are those of the whole tensors."""


def block_sizes(extent: int, granule: int, threads: int) -> list[int]:
    """A spread of sizes that leave no small remainder, largest first."""
    sizes = {ceil_div(extent, parts * granule) * granule for parts in (1, threads, 3 * threads)}
    most = granule
    while most < min(extent, granule << 12):
        sizes.add(even_size(extent, most, granule))
        most *= 2
    return sorted({min(size, extent) for size in sizes}, reverse=True)
