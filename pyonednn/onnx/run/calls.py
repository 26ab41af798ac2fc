"""Turns an operator's request into a primitive descriptor, and finds each of its arguments."""

import functools
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from pyonednn.execution.arguments import Scales, ZeroPoints
from pyonednn.execution.primitive import PrimitiveDesc
from pyonednn.onnx.graph import (
    F32,
    S8,
    U8,
    Array,
    EpilogueStep,
    Graph,
    OperandStep,
    PrimitiveRequest,
    Quantization,
    Role,
    Shape,
    ValueId,
    broadcasting,
)
from pyonednn.onnx.run.placement import Place
from pyonednn.onnx.run.weights import Arrangement, Weights
from pyonednn.primitives.pointwise.reorder import Reorder
from pyonednn.values.attributes import PrimitiveAttr
from pyonednn.values.engine import Engine
from pyonednn.values.memory import Memory, MemoryDesc
from pyonednn.values.post_ops import PostOps
from pyonednn.values.post_ops.entries import BinaryOp, Eltwise, Lookup, PostOp, Prelu, Rescale, Sum


class Tensors(NamedTuple):
    """Where each value of a plan is: among the graph's constants, the weights or the places."""

    graph: Graph
    weights: Mapping[ValueId, Weights]
    places: Mapping[ValueId, Place]

    def find(self, value: ValueId) -> Place | Array:
        if value in self.weights:
            return self.weights[value].array()
        return self.places.get(value) or self.graph.constants[value]


Given: TypeAlias = Place | Array | Memory


class PrimitiveCall(NamedTuple):
    kind: Any
    pd: PrimitiveDesc
    arguments: dict[str, Given]
    """By the names that its signature gives them."""


def primitive_call(request: PrimitiveRequest, tensors: Tensors, engine: Engine) -> PrimitiveCall:
    """Constant weights are packed for it, unless they have been already."""
    return _Collector(request, tensors, engine).finish()


def apply_eltwise(engine: Engine, function: Eltwise, values: Array) -> Array:
    """For a few f32 values that a plan is made with."""
    results = np.empty_like(values)
    _eltwise(engine._single, function, len(values)).execute(src=values, dst=results)
    return results


@functools.lru_cache(maxsize=64)
def _eltwise(engine: Engine, function: Eltwise, count: int) -> Reorder:
    desc, attr = MemoryDesc((count,), F32), PrimitiveAttr(post_ops=PostOps([function]))
    return Reorder(Reorder.PrimitiveDesc(src=desc, dst=desc, attr=attr, engine=engine))


class _Collector:
    def __init__(self, request: PrimitiveRequest, tensors: Tensors, engine: Engine) -> None:
        self._request, self._tensors, self._engine = request, tensors, engine
        self._rank = max(len(tensors.graph.shape(request.node.output)), 1)
        self._arguments: dict[str, Given] = {}
        self._masks: dict[str, dict[str, int]] = {"scales": {}, "zero_points": {}}
        self._numbers: dict[str, tuple[float, ...]] = {}
        self._to_pack: tuple[Weights, Arrangement] | None = None

    def finish(self) -> PrimitiveCall:
        kind, node, roles, keywords, outputs = self._request
        descs = {name: self._input(name, role) for name, role in roles.items()}
        for name, value in zip(outputs, node.outputs, strict=True):
            descs[name] = self._tensor(name, value)
        self._quantized("dst", node.quantize)
        attr = PrimitiveAttr(self._masks["scales"], self._masks["zero_points"], self._post_ops())
        keywords = {**descs, **keywords, "attr": attr, "engine": self._engine}
        if self._to_pack:
            weights, arrangement = self._to_pack
            desc = kind.PrimitiveDesc._weights_desc_for(**keywords)
            packed = weights.packed(desc, arrangement, self._engine)
            self._arguments["weights"], keywords["weights"] = packed, packed.desc
        pd = kind.PrimitiveDesc(**keywords)
        for declared in pd._selection.signature.arguments:
            if isinstance(declared, (Scales, ZeroPoints)) and declared.name in self._numbers:
                self._arguments[declared.name] = _checked(declared, self._numbers[declared.name])
        return PrimitiveCall(kind, pd, self._arguments)

    def _input(self, name: str, role: Role) -> MemoryDesc:
        node = self._request.node
        value, how = node.input(role.position), node.dequantize.get(role.position)
        if name == "weights" and (weights := self._tensors.weights.get(value)):
            dtype = weights.type.dtype
            arrangement = Arrangement(role.dims or self._ranked(value), role.transposed, role.order)
            if how and dtype == U8 and how.zero_points == (128,):
                arrangement = arrangement._replace(signed=True)
                dtype, how = S8, replace(how, zero_points=(0,))
            self._to_pack = weights, arrangement
            desc = MemoryDesc([int(dim) for dim in arrangement.ordered_dims], dtype, "any")
        else:
            desc = self._tensor(name, value, role.dims, role.transposed, role.order)
        self._quantized(name, how, role.scale_mask)
        if role.zero_points:
            listed, self._masks["zero_points"][name] = role.zero_points
            self._arguments[f"zero_points.{name}"] = self._tensors.find(listed)
        return desc

    def _ranked(self, value: ValueId) -> Shape:
        shape = self._tensors.graph.shape(value)
        return (1,) * (self._rank - len(shape)) + shape

    def _broadcasting(self, operand: ValueId) -> Shape:
        """A constant keeps its dims, so that the primitive refuses scales of the wrong length."""
        shape, result = self._ranked(operand), self._ranked(self._request.node.output)
        return broadcasting(shape, result) if operand in self._tensors.places else shape

    def _tensor(
        self,
        name: str,
        value: ValueId,
        dims: Shape | None = None,
        transposed: bool = False,
        order: tuple[int, ...] = (),
    ) -> MemoryDesc:
        found = self._tensors.find(value)
        arrangement = Arrangement(dims or self._ranked(value), transposed, order)
        if isinstance(found, Place):
            layout = arrangement.apply_to_layout(found.layout)
            self._arguments[name] = found._replace(layout=layout)
            return MemoryDesc(layout.shape, found.dtype, layout.strides)
        runs_backwards = min(found.strides, default=0) < 0
        self._arguments[name] = arrangement.apply(found.copy() if runs_backwards else found)
        return MemoryDesc.of(self._arguments[name])

    def _quantized(self, name: str, how: Quantization | None, mask: int | None = None) -> None:
        """Leaves out scales of 1 and zero points of 0, which would cost time for nothing."""
        if how is None:
            return
        for kind, values, neutral in (
            ("scales", how.scales, 1),
            ("zero_points", how.zero_points, 0),
        ):
            if values != (neutral,):
                self._numbers[f"{kind}.{name}"] = values
                self._masks[kind][name] = 0
                if len(values) > 1:
                    self._masks[kind][name] = mask or 1 << normalize_axis_index(
                        how.axis, self._rank
                    )

    def _post_ops(self) -> PostOps:
        node = self._request.node
        entries: list[PostOp] = []
        if node.rescaling:
            self._arguments["post_ops.0"], self._arguments["post_ops.0.shift"] = node.rescaling
            entries.append(Rescale())
        for step in node.epilogue:
            entries.append(self._post_op(f"post_ops.{len(entries)}", step))
        if node.table is not None:
            self._arguments[f"post_ops.{len(entries)}"] = Lookup.operand(node.table)
            entries.append(Lookup())
        return PostOps(entries)

    def _post_op(self, name: str, step: EpilogueStep) -> PostOp:
        if not isinstance(step, OperandStep):
            return step
        if how := step.quantization:
            dtype = self._tensors.graph.types[step.operand].dtype
            return Sum(how.scales[0], how.zero_points[0], dtype)
        if step.algorithm == "prelu":
            return Prelu(self._slopes(name, step.operand))
        dims = self._broadcasting(step.operand)
        return BinaryOp(step.algorithm, self._tensor(name, step.operand, dims))

    def _slopes(self, name: str, value: ValueId) -> int:
        """Gives their mask. The post-op reads them channels-last."""
        slopes = np.array(self._tensors.graph.constant(value), F32, ndmin=self._rank)
        if self._rank > 2:
            slopes = np.moveaxis(np.moveaxis(slopes, 1, -1).copy(), -1, 1)
        self._arguments[name] = slopes if self._rank > 2 else slopes.copy()
        return sum(1 << axis for axis, dim in enumerate(slopes.shape) if dim != 1)


def _checked(declared: Scales | ZeroPoints, numbers: tuple[float, ...]) -> Array:
    """The passes have seen to their ranges, but a folded normalization may overflow a scale."""
    array = declared.view(np.array(numbers, declared.dtype.numpy))
    if array is None or not math.isfinite(sum(numbers)):
        raise declared.error(array)
    return array
