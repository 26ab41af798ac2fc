"""A product's constant weights, which all plans share, and which are held packed only."""

import weakref
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from pyonednn.base.sizes import is_open
from pyonednn.onnx.graph import S8, U8, Array, Graph, Layout, Shape, TensorType, ValueId
from pyonednn.planning.packing import Packing
from pyonednn.primitives.pointwise.reorder import reorder
from pyonednn.values.engine import Engine
from pyonednn.values.memory import Memory, MemoryDesc


class Arrangement(NamedTuple):
    """How a primitive sees one of the model's tensors. It loses nothing, so it can be undone."""

    dims: Shape
    transposed: bool = False
    order: tuple[int, ...] = ()
    signed: bool = False
    """u8 becomes s8, less 128."""

    @property
    def _order(self) -> tuple[int, ...]:
        return self.order or tuple(range(len(self.dims)))

    @property
    def ordered_dims(self) -> Shape:
        return tuple([self.dims[axis] for axis in self._order])

    def apply(self, array: Array) -> Array:
        array = (array.T if self.transposed else array).reshape(self.dims).transpose(self._order)
        return (array ^ np.uint8(128)).view(S8) if self.signed else array

    def apply_to_layout(self, layout: Layout) -> Layout:
        if self.transposed:
            layout = layout.transposed(range(len(layout.shape))[::-1])
        # A dim that equals its new name only by a guard is beyond `reshaped`.
        return (layout.reshaped(self.dims) or layout.broadcast(self.dims)).transposed(self._order)

    def undo(self, array: Array, shape: Shape) -> Array:
        array = array.view(U8) ^ np.uint8(128) if self.signed else array
        array = array.transpose(np.argsort(self._order))
        return array.reshape(shape[::-1]).T if self.transposed else array.reshape(shape)


class Weights:
    """The first packing replaces the plain array. A later one lives as long as a plan uses it."""

    def __init__(self, array: Array) -> None:
        self.type = TensorType(array.shape, array.dtype)
        self._held: Array | tuple[Memory, Arrangement] = array
        self._packings = weakref.WeakValueDictionary[tuple[MemoryDesc, Arrangement], Memory]()

    def array(self) -> Array:
        """As the model has them."""
        held = self._held
        if isinstance(held, np.ndarray):
            return held
        memory, arrangement = held
        return arrangement.undo(memory.numpy(), self.type.shape)

    def packed(self, desc: MemoryDesc, arrangement: Arrangement, engine: Engine) -> Memory:
        memory = self._packings.get((desc, arrangement))
        if memory is None:
            memory = _in_best_form(arrangement.apply(self.array()), desc, engine)
            memory = self._packings.setdefault((desc, arrangement), memory)
            if isinstance(self._held, np.ndarray):
                self._held = memory, arrangement
        return memory


def _in_best_form(array: Array, desc: MemoryDesc, engine: Engine) -> Memory:
    """The memory's desc names that form alone, so neither packing nor product plans another."""
    assert not is_open(desc.size), "packing runs before there are any sizes"
    if not isinstance(desc.packed, Packing):
        return reorder(array, desc, engine=engine)
    for form in desc.packed.forms:
        memory = reorder(array, MemoryDesc(desc.dims, desc.dtype, form), engine=engine)
        if form.pays(memory):
            break
    return memory


def detach_weights(graph: Graph) -> dict[ValueId, Weights]:
    """Takes the constants that serve only as products' weights out of the graph."""
    uses: defaultdict[ValueId, int] = defaultdict(int)
    for node in graph.nodes:
        if node.op.is_product:
            uses[node.input(1)] += 1
    readers, weights = graph.readers(), {}
    for value, count in uses.items():
        array = graph.constants.get(value)
        if array is not None and array.ndim >= 2 and count == len(readers[value]):
            weights[value] = Weights(graph.constants.pop(value))
    return weights
