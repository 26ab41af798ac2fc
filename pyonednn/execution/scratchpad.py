"""The scratchpad: a plan's temporary memory, laid out as named regions."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from pyonednn.base.buffers import CACHE_LINE
from pyonednn.base.integers import round_up


class Booking(NamedTuple):
    """A request for a region, made before the number of threads is known."""

    name: str
    nbytes: int
    per_thread: bool

    @property
    def thread_stride(self) -> int:
        return round_up(self.nbytes, CACHE_LINE) if self.per_thread else 0


class Region(NamedTuple):
    """`copies` runs of `nbytes`, each `thread_stride` after the last. A shared one has stride 0."""

    name: str
    offset: int
    nbytes: int
    copies: int
    thread_stride: int

    def __str__(self) -> str:
        each = f" per thread x {self.copies}" if self.thread_stride else ""
        return f"{self.name}: {self.nbytes} bytes{each}"


@dataclass(frozen=True)
class Scratchpad:
    """Regions that start on cache lines and share none."""

    regions: tuple[Region, ...]
    size: int

    @classmethod
    def of(cls, bookings: Iterable[Booking], threads: int) -> "Scratchpad":
        """Lay the bookings out in order."""
        regions = []
        offset = 0
        for booking in bookings:
            copies = threads if booking.per_thread else 1
            regions.append(
                Region(booking.name, offset, booking.nbytes, copies, booking.thread_stride)
            )
            offset += copies * round_up(booking.nbytes, CACHE_LINE)
        return cls(tuple(regions), offset)

    @property
    def user_size(self) -> int:
        """The bytes to ask of a caller, whose buffer may start at any address."""
        return self.size + CACHE_LINE - 1 if self.size else 0
