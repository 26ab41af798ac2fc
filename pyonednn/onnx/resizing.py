"""Resize in terms of other nodes: a broadcast, or picks along each axis and their blend."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from pyonednn.base.errors import Unimplemented
from pyonednn.onnx.graph import F32, S8, U8, Graph, Node, Quantization, ValueId
from pyonednn.onnx.inference import parameter
from pyonednn.onnx.sampling import Sampling, Taps


def resize(graph: Graph, node: Node) -> list[Node]:
    sampling: Sampling = node.attrs["sampling"]
    x, (shape, dtype) = node.source, graph.types[node.source]
    axes = sampling.over(shape, *(parameter(graph, v) if v else None for v in node.inputs[1:]))
    parts = _Parts(graph, node)
    if all(taps.repeats for taps in axes):
        parts.repeat(x, [taps.repeats for taps in axes])
    elif sampling.mode == "nearest" or dtype == F32:
        parts.sample(x, axes, np.array(sampling.extrapolation_value).astype(dtype))
    elif dtype in (S8, U8):
        as_stored = Quantization((1.0,), (0,), 0, dtype)
        x = parts.add(replace(node.part("Map", x), dequantize={0: as_stored}))
        x = parts.sample(x, axes, np.float32(sampling.extrapolation_value))
        parts.add(replace(node.part("Map", x), quantize=as_stored))
    else:
        raise Unimplemented(f"it does not interpolate tensors of {dtype}")
    return [*parts.nodes[:-1], replace(parts.nodes[-1], outputs=node.outputs)]


class _Parts:
    """The nodes that replace one Resize."""

    def __init__(self, graph: Graph, node: Node) -> None:
        self._graph, self._node = graph, node
        self._shape = graph.types[node.source].shape
        self.nodes: list[Node] = []

    def add(self, node: Node) -> ValueId:
        self.nodes.append(node)
        return node.output

    def _apply(self, op: str, *inputs: Any, **attrs: Any) -> ValueId:
        values = [x if isinstance(x, ValueId) else self._graph.add_constant(x) for x in inputs]
        return self.add(self._node.part(op, *values, **attrs))

    def repeat(self, x: ValueId, repeats: Sequence[int]) -> None:
        """Placement makes one copy of this, from a view with strides of 0."""
        pairs = list(zip(self._shape, repeats, strict=True))
        spaced = [dim for size, n in pairs for dim in ((size, 1) if n > 1 else (size,))]
        spread = [dim for size, n in pairs for dim in ((size, n) if n > 1 else (size,))]
        x = self._apply("Expand", self._apply("Reshape", x, spaced, allowzero=1), spread)
        self._apply("Reshape", x, [size * n for size, n in pairs], allowzero=1)

    def sample(self, x: ValueId, axes: Sequence[Taps], outside: Any) -> ValueId:
        """From the last axis to the first, so that the most is picked in the longest runs."""
        for axis, taps in reversed(list(enumerate(axes))):
            if taps.repeats != 1:
                x = self._blend(x, axis, taps)
        for axis, taps in enumerate(axes):
            if not taps.inside.all():
                x = self._apply("Where", self._along(axis, taps.inside), x, outside)
        return x

    def _blend(self, x: ValueId, axis: int, taps: Taps) -> ValueId:
        """Each tap's product and sum fuse to one pass."""
        picks = (self._apply("Pick", x, indices=indices, axis=axis) for indices in taps.indices)
        if len(taps.indices) == 1:
            return next(picks)
        terms = (
            self._apply("Binary", pick, self._along(axis, weights), algorithm="mul")
            for pick, weights in zip(picks, taps.weights, strict=True)
        )
        return reduce(
            lambda total, term: self._apply("Binary", term, total, algorithm="add"), terms
        )

    def _along(self, axis: int, values: Any) -> Any:
        return values.reshape(-1, *[1] * (len(self._shape) - axis - 1))
