"""The memory that a plan keeps alive, by which the cache of plans is bounded."""

import weakref
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from pyonednn.onnx.graph import Array


class Block(NamedTuple):
    """Equal blocks are the same memory, whichever plans hold them."""

    address: int
    nbytes: int


class Holdings:
    """`own_bytes` that no other plan shares, and those of `arrays` that outlive the planning."""

    def __init__(self, own_bytes: int, arrays: Iterable[Array]) -> None:
        self._own = Block(id(self), own_bytes)
        self._arrays = [
            (weakref.ref(_owner(array)), Block(array.__array_interface__["data"][0], array.nbytes))
            for array in map(np.asarray, arrays)
        ]

    def blocks(self) -> set[Block]:
        # A constant is freed once it is packed, and a later plan's may then get its address.
        return {self._own, *(block for owner, block in self._arrays if owner() is not None)}


def _owner(array: Array) -> Array:
    return array.base if isinstance(array.base, np.ndarray) else array
