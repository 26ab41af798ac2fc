"""Keeps Python's collector of cycles out of work that makes many objects and few cycles."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """Loading a model would set it off a few hundred times, and once over the whole process.

    Where the pauses of two threads overlap, the one that began first ends both.
    """
    if not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
