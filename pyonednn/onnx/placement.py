"""Gives every tensor its layout and its place in one arena, which tensors reuse in turn.

Reshapes and slices become views, a concat's parts are written where they belong, and a residual
is summed where it lies. Where that cannot be, a Map copies.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from pyonednn.base.buffers import CACHE_LINE
from pyonednn.base.integers import round_up
from pyonednn.onnx.graph import Array, Graph, Node, OperandStep, TensorType, ValueId
from pyonednn.onnx.operators import MAP


class Place(NamedTuple):
    """Offset and strides are in bytes."""

    type: TensorType
    offset: int
    strides: tuple[int, ...]

    def view(self, arena: Array) -> Array:
        return np.ndarray(self.type.shape, self.type.dtype, arena, self.offset, self.strides)


class Placement(NamedTuple):
    nodes: list[Node]
    """Those that have work left to do, with the copies."""
    places: dict[ValueId, Place]
    size: int


@dataclass(eq=False)
class _Buffer:
    """A stretch of the arena, in use from one node to another."""

    model: Array
    """Memory that is never touched. NumPy's views of it tell what can be a view."""
    first: int = 2**62
    last: int = -1
    offset: int = 0


class _View(NamedTuple):
    buffer: _Buffer
    array: Array


def place(graph: Graph) -> Placement:
    return _Placer(graph).finish()


def dense(shape: Any, dtype: np.dtype[np.generic], channels_last: bool) -> Array:
    """An array that is not initialized."""
    if not channels_last or len(shape) < 3:
        return np.empty(shape, dtype)
    return np.moveaxis(np.empty((shape[0], *shape[2:], shape[1]), dtype), -1, 1)


def _address(array: Array) -> int:
    return int(array.__array_interface__["data"][0])


class _Placer:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.nodes: list[Node] = []
        self.views: dict[ValueId, _View] = {}
        self.residual_copies: list[Node] = []
        # For each part of a concat, the first one that takes it, and its position there.
        self.wholes: dict[ValueId, tuple[Node, int]] = {}
        self.written_in_place: set[ValueId] = set()
        # The caller gets them row-major, and a kernel transposes far faster than NumPy's copy.
        self.results = {value for value, readers in graph.readers().items() if not any(readers)}
        for node in graph.nodes:
            if node.op.concatenates:
                for position, part in enumerate(node.reads):
                    self.wholes.setdefault(part, (node, position))

        for value in graph.inputs.values():
            self._new(value, channels_last=False)
        for node in graph.nodes:
            with node.blamed():
                if node.op.concatenates:
                    self._concat(node)
                elif not node.op.view or not self._as_views(node):
                    self._compute(node)

    def _new(self, value: ValueId, channels_last: bool) -> _View:
        model = dense(*self.graph.types[value], channels_last)
        self.views[value] = _View(_Buffer(model), model)
        return self.views[value]

    def _allocate(self, value: ValueId, slides: bool = False) -> _View:
        """Images are channels-last, as is whatever a window `slides` over, but for results."""
        parts = []
        while value not in self.views and value in self.wholes:
            parts.append(value)
            value = self.wholes[value][0].output
        if value not in self.views:
            is_image = slides or len(self.graph.types[value].shape) >= 4
            self._new(value, is_image and value not in self.results)
        self.written_in_place.update(parts)
        for value in reversed(parts):
            self.views[value] = self._part(*self.wholes[value])
        return self.views[value]

    def _part(self, concat: Node, position: int) -> _View:
        buffer, whole = self.views[concat.output]
        axis = concat.attrs["axis"] % whole.ndim
        sizes = [self.graph.types[part].shape[axis] for part in concat.reads[: position + 1]]
        return _View(buffer, whole[*[slice(None)] * axis, sum(sizes[:-1]) : sum(sizes)])

    def _name(self, view: _View) -> ValueId:
        value = ValueId()
        self.views[value] = view
        return value

    def _copy(self, node: Node, source: ValueId, to: _View) -> Node:
        self.nodes.append(Node(MAP, (source,), (self._name(to),), node.origins))
        return self.nodes[-1]

    def _concat(self, node: Node) -> None:
        self._allocate(node.output)
        for position, part in enumerate(node.reads):
            if part not in self.written_in_place or self.wholes[part] != (node, position):
                self._copy(node, part, self._part(node, position))

    def _as_views(self, node: Node) -> bool:
        if node.source not in self.views:
            return False
        buffer, array = self.views[node.source]
        results = node.evaluate(node.arguments(lambda v: self.graph.constants.get(v, array)))
        if not all(
            np.may_share_memory(r, array) and min(r.strides, default=0) >= 0 for r in results
        ):
            return False
        self.views.update({v: _View(buffer, r) for v, r in zip(node.outputs, results, strict=True)})
        return True

    def _compute(self, node: Node) -> None:
        (buffer, array), *_ = [self._allocate(v, node.op.slides) for v in node.outputs]
        if node.op.reshapes:  # Such as the end of a channel shuffle.
            reshaped = array.reshape(self.graph.types[node.source].shape)
            if np.may_share_memory(reshaped, array):
                self._copy(node, node.source, _View(buffer, reshaped))
                return
        steps = list(node.epilogue)
        for index, step in enumerate(steps):
            if isinstance(step, OperandStep) and step.quantization:
                as_residual = _View(buffer, array.view(self.graph.types[step.operand].dtype))
                self.residual_copies.append(self._copy(node, step.operand, as_residual))
                steps[index] = step._replace(operand=self.residual_copies[-1].output)
        self.nodes.append(replace(node, epilogue=tuple(steps)))

    def finish(self) -> Placement:
        uses = [list(self.graph.inputs.values())]
        uses += [[*node.reads, *node.outputs] for node in self.nodes]
        uses += [list(self.graph.outputs.values())]
        for time, values in enumerate(uses):
            for buffer, _ in filter(None, map(self.views.get, values)):
                buffer.first, buffer.last = min(buffer.first, time), time

        hosts: dict[_Buffer, _Buffer] = {}
        times = {node: time for time, node in enumerate(self.nodes, 1)}
        for copy in self.residual_copies:
            old, new = self.views.get(copy.source), self.views[copy.output]
            if old and old.buffer.last == times[copy] and _lie_alike(old, new):
                hosts[new.buffer] = host = hosts.get(old.buffer, old.buffer)
                host.last = new.buffer.last
                del times[copy]

        buffers = dict.fromkeys(view.buffer for view in self.views.values())
        size = _pack([buffer for buffer in buffers if buffer not in hosts])
        places = {
            value: Place(
                TensorType(array.shape, array.dtype),
                hosts.get(buffer, buffer).offset + _address(array) - _address(buffer.model)
                if array.size
                else 0,
                array.strides,
            )
            for value, (buffer, array) in self.views.items()
        }
        return Placement(list(times), places, size)


def _lie_alike(a: _View, b: _View) -> bool:
    """Whether each fills its buffer, in the same order."""
    fill = all(view.array.nbytes == view.buffer.model.nbytes for view in (a, b))
    return fill and a.array.strides == b.array.strides


def _pack(buffers: list[_Buffer]) -> int:
    """Puts each, largest first, in the lowest gap that is free while it lives. Returns the size."""
    placed: list[tuple[int, int, _Buffer]] = []
    for buffer in sorted(buffers, key=lambda buffer: -buffer.model.nbytes):
        size = round_up(buffer.model.nbytes, CACHE_LINE)
        for start, end in sorted(
            (start, end)
            for start, end, other in placed
            if other.first <= buffer.last and buffer.first <= other.last
        ):
            if buffer.offset + size <= start:
                break
            buffer.offset = max(buffer.offset, end)
        placed.append((buffer.offset, buffer.offset + size, buffer))
    return max((end for _, end, _ in placed), default=0)
