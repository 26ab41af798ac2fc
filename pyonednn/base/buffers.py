"""Zeroed, aligned storage."""

from __future__ import annotations

import contextlib
import errno
import mmap
import sys
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import NDArray

CACHE_LINE = 64
HUGE_PAGE = 2 << 20


def allocate(size: int) -> NDArray[np.uint8]:
    """`size` zero bytes that start on a cache line, or from 2 MiB up on a huge page."""
    if sys.platform != "linux" or size < HUGE_PAGE:
        return _align(np.zeros(size + CACHE_LINE, np.uint8), size, CACHE_LINE)
    try:
        pages = mmap.mmap(-1, size + HUGE_PAGE, flags=mmap.MAP_PRIVATE)  # With room to align.
    except OSError as error:
        if error.errno != errno.ENOMEM:
            raise
        raise MemoryError(f"cannot allocate {size} bytes") from None
    storage = np.frombuffer(pages, np.uint8)
    buffer = _align(storage, size, HUGE_PAGE)
    with contextlib.suppress(OSError):  # The kernel may be built without huge pages.
        # The tail keeps small pages, since a huge one would be half empty on average.
        start = buffer.ctypes.data - storage.ctypes.data
        pages.madvise(mmap.MADV_HUGEPAGE, start, size - size % HUGE_PAGE)
    return buffer


def _align(storage: NDArray[np.uint8], size: int, alignment: int) -> NDArray[np.uint8]:
    start = -storage.ctypes.data % alignment
    return storage[start:][:size]
