"""The memory that a session's runs work in, which all its plans share."""

import contextlib
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from pyonednn.base import buffers

# One outsized request should not hold its memory for the rest of the session's life.
_ALWAYS_KEPT = 256 << 20


class Arenas:
    """It holds as many arenas as there ever were runs at once. Any thread may borrow one."""

    def __init__(self) -> None:
        self._idle: list[NDArray[np.uint8]] = []

    @contextlib.contextmanager
    def lend(self, size: int) -> Iterator[NDArray[np.uint8]]:
        """At least `size` bytes, which hold anything."""
        arena = self._take(size)
        if arena is None:
            arena = buffers.allocate(size)
        try:
            yield arena
        finally:
            self._idle.append(arena)

    def _take(self, size: int) -> NDArray[np.uint8] | None:
        """The warmest idle one. One of the wrong size is freed, which makes room for a new one."""
        try:
            arena = self._idle.pop()
        except IndexError:
            return None
        return arena if size <= arena.size <= max(4 * size, _ALWAYS_KEPT) else None
