"""Gives every tensor its layout and its place: in a feed, in a result, or in the arena.

Reshapes and slices become views, a concat's parts are written where they belong, and a residual
is summed where it lies. Where that cannot be, a Map copies.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pyonednn.base.buffers import CACHE_LINE
from pyonednn.base.integers import round_up
from pyonednn.base.sizes import Size, Tape, same
from pyonednn.onnx.graph import Array, DType, Graph, Layout, Node, OperandStep, TensorType, ValueId
from pyonednn.onnx.operators import MAP
from pyonednn.onnx.run.orders import AxisOrders
from pyonednn.onnx.run.stacking import Tenant, stack

ARENA = 0
"""The first of a run's memories. The feeds follow it, then the tables, and then the results."""


class Place(NamedTuple):
    """`layout` begins `start` bytes into one of a run's memories."""

    memory: int
    start: Size
    dtype: DType
    layout: Layout

    @property
    def offset(self) -> Size:
        """Of its first element, in bytes."""
        return self.start + self.layout.offset * self.dtype.itemsize


class Placement(NamedTuple):
    nodes: list[Node]
    """Those that have work left to do, with the copies."""
    places: dict[ValueId, Place]
    results: list[str]
    """The outputs that are written straight to the arrays that the caller gets."""
    tables: list[Array]
    """The constants of which an open size decides a view, such as a table of positions."""
    arena_size: Size


def place(graph: Graph, tape: Tape) -> Placement:
    """It adds the types of the copies' outputs to `graph`."""
    return _Placer(graph).finish(tape)


@dataclass(eq=False)
class _Buffer:
    """A stretch of memory, in use from one node to another."""

    elements: Size
    itemsize: int
    memory: int = ARENA
    first: int = 2**62
    last: int = -1


class _Located(NamedTuple):
    buffer: _Buffer
    layout: Layout

    @property
    def fills_buffer(self) -> bool:
        return same(math.prod(self.layout.shape), self.buffer.elements)


class _Part(NamedTuple):
    """One input of a concat, and where it starts along the axis."""

    concat: Node
    position: int
    start: Size


class _Placer:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.nodes: list[Node] = []
        self.located: dict[ValueId, _Located] = {}
        self.tables: list[Array] = []
        self.orders = AxisOrders(graph)
        self.residual_copies: list[Node] = []
        self.written_in_place: set[_Part] = set()
        self.first_parts: dict[ValueId, _Part] = {}
        for node in graph.nodes:
            if node.op.concatenates:
                for value, part in self._parts(node):
                    self.first_parts.setdefault(value, part)

        for memory, value in enumerate(graph.inputs.values(), ARENA + 1):
            self._new(value).buffer.memory = memory
        for node in graph.nodes:
            with node.blamed():
                if node.op.concatenates:
                    self._concat(node)
                elif not self._as_views(node):
                    self._compute(node)

    def _parts(self, concat: Node) -> list[tuple[ValueId, _Part]]:
        axis = concat.attrs["axis"]
        lengths = [self.graph.types[value].shape[axis] for value in concat.reads]
        starts = itertools.accumulate(lengths[:-1], initial=0)
        pairs = enumerate(zip(concat.reads, starts, strict=True))
        return [(value, _Part(concat, position, start)) for position, (value, start) in pairs]

    def _new(self, value: ValueId, order: Sequence[int] | None = None) -> _Located:
        shape, dtype = self.graph.types[value]
        buffer = _Buffer(math.prod(shape), dtype.itemsize)
        self.located[value] = _Located(buffer, Layout.dense(shape, order))
        return self.located[value]

    def _allocate(self, value: ValueId, writer: Node) -> _Located:
        inner = []
        while value not in self.located and value in self.first_parts:
            inner.append(value)
            value = self.first_parts[value].concat.output
        if value not in self.located:
            sources = [self.located[read].layout for read in writer.reads if read in self.located]
            self._new(value, self.orders.of(value, writer, sources))
        for value in reversed(inner):
            self.written_in_place.add(self.first_parts[value])
            self.located[value] = self._within_whole(value, self.first_parts[value])
        return self.located[value]

    def _within_whole(self, value: ValueId, part: _Part) -> _Located:
        buffer, whole = self.located[part.concat.output]
        axis = part.concat.attrs["axis"] % len(whole.shape)
        return _Located(buffer, whole.sliced(axis, part.start, self.graph.types[value].shape[axis]))

    def _copy(self, node: Node, source: ValueId, to: _Located) -> Node:
        copy = Node(MAP, (source,), (ValueId(),), node.origins)
        self.graph.types[copy.output] = TensorType(to.layout.shape, self.graph.types[source].dtype)
        self.located[copy.output] = to
        self.nodes.append(copy)
        return copy

    def _concat(self, node: Node) -> None:
        self._allocate(node.output, node)
        for value, part in self._parts(node):
            if part not in self.written_in_place:
                self._copy(node, value, self._within_whole(value, part))

    def _as_views(self, node: Node) -> bool:
        if node.op.view is None:
            return False
        buffer, source = self.located.get(node.source) or self._table(node.source)
        layouts = node.op.view(node, self.graph, source)
        if layouts is None:
            return False
        for value, layout in zip(node.outputs, layouts, strict=True):
            self.located[value] = _Located(buffer, layout)
        return True

    def _table(self, value: ValueId) -> _Located:
        """What `Expand` repeats in a constant stays unrepeated."""
        array = self.graph.constants[value]
        stored = array[tuple(slice(None if stride else 1) for stride in array.strides)]
        self.tables.append(np.ascontiguousarray(stored))
        memory = ARENA + len(self.graph.inputs) + len(self.tables)
        buffer = _Buffer(self.tables[-1].size, array.itemsize, memory)
        return _Located(buffer, Layout.dense(np.shape(stored)).broadcast(array.shape))

    def _compute(self, node: Node) -> None:
        result, *_ = [self._allocate(value, node) for value in node.outputs]
        if node.op.reshapes:  # Such as the end of a channel shuffle.
            # A concat's part has the whole's dims, which may equal its own only by a guard.
            own = result.layout._replace(shape=self.graph.shape(node.output))
            if back := own.reshaped(self.graph.shape(node.source)):
                self._copy(node, node.source, result._replace(layout=back))
                return
        steps = list(node.epilogue)
        for index, step in enumerate(steps):
            if isinstance(step, OperandStep) and step.quantization:
                self.residual_copies.append(self._copy(node, step.operand, result))
                steps[index] = step._replace(operand=self.residual_copies[-1].output)
                node = replace(node, epilogue=tuple(steps))
        self.nodes.append(node)

    def finish(self, tape: Tape) -> Placement:
        self._find_lives()
        self._sum_in_place()
        results = self._give_results_memories()
        buffers = dict.fromkeys(buffer for buffer, _ in self.located.values())
        in_arena = [buffer for buffer in buffers if buffer.memory == ARENA]
        offsets, arena_size = stack(
            [
                Tenant(round_up(b.elements * b.itemsize, CACHE_LINE), b.first, b.last)
                for b in in_arena
            ],
            tape,
        )
        starts = dict(zip(in_arena, offsets, strict=True))
        places = {
            value: Place(
                buffer.memory, starts.get(buffer, 0), self.graph.types[value].dtype, layout
            )
            for value, (buffer, layout) in self.located.items()
        }
        return Placement(self.nodes, places, results, self.tables, arena_size)

    def _find_lives(self) -> None:
        """A node's time is its index."""
        uses = [[*node.reads, *node.outputs] for node in self.nodes]
        uses.append(list(self.graph.outputs.values()))
        for time, values in enumerate(uses):
            for buffer, _ in filter(None, map(self.located.get, values)):
                buffer.first, buffer.last = min(buffer.first, time), time

    def _sum_in_place(self) -> None:
        """Where its copy is a residual's last reader, the sum takes over the residual's buffer."""
        hosts: dict[_Buffer, _Buffer] = {}
        times = {node: time for time, node in enumerate(self.nodes)}
        for copy in self.residual_copies:
            old, new = self.located.get(copy.source), self.located[copy.output]
            is_spent = old and old.buffer.memory == ARENA and old.buffer.last == times[copy]
            if old and is_spent and _lie_alike(old, new):
                hosts[new.buffer] = host = hosts.get(old.buffer, old.buffer)
                host.last = new.buffer.last
                del times[copy]
        self.nodes = list(times)
        for value, (buffer, layout) in self.located.items():
            if buffer in hosts:
                self.located[value] = _Located(hosts[buffer], layout)

    def _give_results_memories(self) -> list[str]:
        results: list[str] = []
        for name, value in self.graph.outputs.items():
            at = self.located.get(value)
            if at and at.buffer.memory == ARENA:
                row_major = at._replace(layout=Layout.dense(at.layout.shape))
                if _lie_alike(at, row_major):
                    results.append(name)
                    at.buffer.memory = (
                        ARENA + len(self.graph.inputs) + len(self.tables) + len(results)
                    )
        return results


def _lie_alike(a: _Located, b: _Located) -> bool:
    """Whether each is known to fill its buffer, and in the same order."""
    axes = zip(a.layout.shape, a.layout.strides, b.layout.strides, strict=True)
    in_step = all(same(dim, 1) or same(first, second) for dim, first, second in axes)
    return in_step and a.fills_buffer and b.fills_buffer
