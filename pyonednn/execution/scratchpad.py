"""The scratchpad: a plan's temporary memory, laid out as named regions."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from pyonednn.base.buffers import CACHE_LINE
from pyonednn.base.integers import round_up
from pyonednn.base.sizes import Size, same


class Booking(NamedTuple):
    """A request for a region, made before the number of threads is known."""

    name: str
    nbytes: Size
    per_thread: bool
    prepared: bool
    """Whether it holds what a schedule's setup leaves for the rest."""

    @property
    def thread_stride(self) -> Size:
        return round_up(self.nbytes, CACHE_LINE) if self.per_thread else 0


class Region(NamedTuple):
    """`copies` of `nbytes`, each `thread_stride` after the last. A shared one has stride 0."""

    name: str
    prepared: bool
    offset: Size
    """Among the regions that are prepared, or among those that are not."""
    nbytes: Size
    copies: int
    thread_stride: Size

    def __str__(self) -> str:
        each = "" if same(self.thread_stride, 0) else f" per thread x {self.copies}"
        return f"{self.name}: {self.nbytes} bytes{each}"


@dataclass(frozen=True)
class Scratchpad:
    """Regions that start on cache lines and share none.

    A primitive keeps both kinds in one buffer. A model keeps the prepared ones between runs.
    """

    regions: tuple[Region, ...]
    prepared_bytes: Size
    scratch_bytes: Size

    @classmethod
    def of(cls, bookings: Iterable[Booking], threads: int) -> "Scratchpad":
        """Lay the bookings out in order."""
        regions = []
        ends: dict[bool, Size] = {True: 0, False: 0}
        for booking in bookings:
            name, nbytes, per_thread, prepared = booking
            copies = threads if per_thread else 1
            offset = ends[prepared]
            regions.append(Region(name, prepared, offset, nbytes, copies, booking.thread_stride))
            ends[prepared] += copies * round_up(nbytes, CACHE_LINE)
        return cls(tuple(regions), ends[True], ends[False])

    @property
    def size(self) -> Size:
        return self.prepared_bytes + self.scratch_bytes

    @property
    def user_size(self) -> int:
        """The bytes to ask of a caller, whose buffer may start at any address."""
        return int(self.size) + CACHE_LINE - 1 if self.size else 0
