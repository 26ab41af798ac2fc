"""A product's constant weights, which all plans share, and which are held packed only."""

import weakref
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pyonednn.base import buffers
from pyonednn.base.integers import round_up
from pyonednn.base.sizes import is_open
from pyonednn.onnx.graph import S8, U8, Array, Graph, Layout, Shape, TensorType, ValueId
from pyonednn.planning.packing import Packing
from pyonednn.primitives.pointwise.reorder import Reorder
from pyonednn.values.engine import Engine
from pyonednn.values.memory import Memory, MemoryDesc

_MOST_CHUNK_BYTES = 64 << 20  # The part of a chunk that is never written takes no memory.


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


class WeightsArena:
    """Lays a model's packed weights end to end, in the order in which its steps run.

    A layer's last tile then prefetches the next layer's first, and small layers share huge pages.
    """

    def __init__(self, expected_bytes: int) -> None:
        self._chunk_bytes = min(expected_bytes, _MOST_CHUNK_BYTES)
        self._rest: dict[str, Array] = {}

    def take(self, nbytes: int) -> Array:
        length = round_up(nbytes, buffers.CACHE_LINE)
        rest = self._rest.pop("free", None)  # No other thread can have it now, without a lock.
        if rest is None or len(rest) < length:
            rest = buffers.allocate(max(length, self._chunk_bytes))
        self._rest["free"] = rest[length:]
        return rest[:nbytes]


class Weights:
    """The first packing replaces the plain array. A later one lives as long as a plan uses it."""

    def __init__(self, array: Array, arena: WeightsArena) -> None:
        self._arena, self.type = arena, TensorType(array.shape, array.dtype)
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
            take = self._arena.take if isinstance(self._held, np.ndarray) else buffers.allocate
            memory = _in_best_form(arrangement.apply(self.array()), desc, engine, take)
            memory = self._packings.setdefault((desc, arrangement), memory)
            if isinstance(self._held, np.ndarray):
                self._held = memory, arrangement
        return memory


def _in_best_form(
    array: Array, desc: MemoryDesc, engine: Engine, take: Callable[[int], Array]
) -> Memory:
    """The memory's desc names that form alone, so neither packing nor product plans another."""
    assert not is_open(desc.size), "packing runs before there are any sizes"
    room = take(int(desc.size))

    def packed(desc: MemoryDesc) -> Memory:
        pd = Reorder.PrimitiveDesc(src=MemoryDesc.of(array), dst=desc, engine=engine)
        memory = Memory._on(room[: int(desc.size)], desc)
        Reorder(pd).execute(src=array, dst=memory)
        return memory

    if not isinstance(desc.packed, Packing):
        return packed(desc)
    *tried, last = desc.packed.forms
    for form in tried:
        if form.may_pay(array):
            memory = packed(MemoryDesc(desc.dims, desc.dtype, form))
            if form.pays(memory):
                return memory
    return packed(MemoryDesc(desc.dims, desc.dtype, last))


def detach_weights(graph: Graph) -> dict[ValueId, Weights]:
    """Takes the constants that serve only as products' weights out of the graph."""
    uses: defaultdict[ValueId, int] = defaultdict(int)
    for node in graph.nodes:
        if node.op.is_product:
            uses[node.input(1)] += 1
    readers, arrays = graph.readers(), {}
    for value, count in uses.items():
        array = graph.constants.get(value)
        if array is not None and array.ndim >= 2 and count == len(readers[value]):
            arrays[value] = graph.constants.pop(value)
    arena = WeightsArena(sum(array.nbytes for array in arrays.values()))
    return {value: Weights(array, arena) for value, array in arrays.items()}
