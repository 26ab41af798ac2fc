"""One run's memories and sizes, and the addresses by which steps find their tensors there."""

from collections.abc import Iterable
from typing import NamedTuple, TypeAlias

import numpy as np

from pyonednn import _native
from pyonednn.base.sizes import Tape
from pyonednn.onnx.graph import Array, DType
from pyonednn.onnx.run.placement import Place


class Address(NamedTuple):
    """A place for any shape: `offset`, `shape` and `strides` are slots of a run's sizes."""

    memory: int
    dtype: DType
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


Reference: TypeAlias = Address | Array
"""How a step holds a tensor. A constant is its own array."""


def reference(tensor: Place | Array, tape: Tape) -> Reference:
    if not isinstance(tensor, Place):
        return tensor
    shape, dtype = tensor.layout.shape, tensor.dtype
    strides = tuple(tape.slot(stride * dtype.itemsize) for stride in tensor.layout.strides)
    offset = tape.slot(tensor.offset)
    return Address(tensor.memory, dtype, offset, tuple(map(tape.slot, shape)), strides)


class RunFrame:
    def __init__(
        self, arena: Array, feeds: Iterable[Array], results: Iterable[Array], sizes: _native.Sizes
    ) -> None:
        """Steps read a row-major feed where it lies, and never write to it."""
        self._memories = [arena, *map(np.ascontiguousarray, feeds), *results]
        self.sizes = sizes
        self.native = _native.Frame(self._memories, sizes)

    def array(self, tensor: Reference) -> Array:
        if not isinstance(tensor, Address):
            return tensor
        memory, dtype, offset, shape, strides = tensor
        size = self.sizes.__getitem__
        dims = tuple(map(size, shape))
        if 0 in dims:  # An empty view may begin past the end of its memory.
            return np.empty(dims, dtype)
        steps = tuple(map(size, strides))
        return np.ndarray(dims, dtype, self._memories[memory], size(offset), steps)
