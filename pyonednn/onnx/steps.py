"""Turns a placed node into a primitive, or into a NumPy call, that can be bound to any arena."""

import functools
import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

import pyonednn as dnn
from pyonednn.onnx.graph import (
    F32,
    S8,
    S32,
    U8,
    Array,
    Graph,
    Node,
    Quantization,
    ValueId,
)
from pyonednn.onnx.operators.pointwise import MAP, only_quantizes
from pyonednn.onnx.placement import dense
from pyonednn.onnx.weights import Arrangement, Weights
from pyonednn.values.geometry import geometry_keywords
from pyonednn.values.post_ops import Eltwise

Arrays: TypeAlias = Mapping[ValueId, Array]

# Winograd's weights are several times larger, and a network fetches them from memory at each run.
# On a smaller image they save little time for much room.
_FEWEST_PIXELS_FOR_WINOGRAD = 100


class Step(NamedTuple):
    """`bind` takes the constants and an arena's arrays, and returns the call that does the work."""

    name: str
    operator: str
    implementation: str
    result: str
    bind: Callable[[Arrays], Callable[[], object]]


def make_step(
    graph: Graph, weights: Mapping[ValueId, Weights], node: Node, arrays: Arrays, engine: dnn.Engine
) -> Step:
    """`arrays` tell the layouts, and are not kept."""
    dst = arrays[node.output]
    if node.op.is_primitive and dst.dtype in (F32, S32, S8, U8):
        call = _PrimitiveCall(graph, weights, node, arrays)
        primitive = _PRIMITIVES[node.op.name](call, engine)
        implementation, bind = primitive.pd.impl_info, call.binder(primitive)
    else:
        implementation, bind = "numpy", _numpy_binder(node)
    operators = [origin.operator for origin in dict.fromkeys(node.origins)]
    if node.op is MAP and not (node.dequantize or node.epilogue or node.quantize):
        operators = ["Copy"]
    elif len(operators) > 1 or node.dequantize:  # What it reads and writes says the rest.
        operators = [op for op in operators if op != "QuantizeLinear"] or operators[:1]
    result = f"{'x'.join(map(str, dst.shape))} {dst.dtype}".lstrip()
    return Step(node.origins[0].name, "+".join(operators), implementation, result, bind)


def _numpy_binder(node: Node) -> Callable[[Arrays], Callable[[], object]]:
    def bind(arrays: Arrays) -> Callable[[], object]:
        inputs = node.arguments(arrays.__getitem__)
        outputs = [arrays[value] for value in node.outputs]
        if (
            node.op.takes_out and node.op.evaluate
        ):  # It moves much, and can do so without a second copy.
            return functools.partial(node.op.evaluate, *inputs, out=outputs[0], **node.attrs)

        def call() -> None:
            with node.blamed():
                results = inputs if node.op is MAP else node.evaluate(inputs)
            for output, result in zip(outputs, results, strict=True):
                output[...] = result

        return call

    return bind


class _Use(NamedTuple):
    """A value as a primitive takes it."""

    value: ValueId
    arrangement: Arrangement

    def array(self, arrays: Arrays) -> Array:
        return self.arrangement.apply(arrays[self.value])


class _PrimitiveCall:
    """Collects a primitive's arguments, and from them its descriptor's."""

    def __init__(
        self, graph: Graph, weights: Mapping[ValueId, Weights], node: Node, arrays: Arrays
    ) -> None:
        self._weights = weights
        self.graph, self.node, self._arrays = graph, node, arrays
        self.rank = max(arrays[node.output].ndim, 1)
        self.tensors: dict[str, _Use | dnn.Memory] = {}
        self._operands: dict[int, _Use | Array] = {}
        self._masks: dict[str, dict[str, int]] = {"scales": {}, "zero_points": {}}
        self._values: dict[str, dict[str, Array]] = {"scales": {}, "zero_points": {}}
        self._post_ops = dnn.PostOps()

    def shape(self, value: ValueId) -> tuple[int, ...]:
        return self._arrays[value].shape

    def _ranked(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return (1,) * (self.rank - len(shape)) + shape

    def _use(self, value: ValueId) -> _Use:
        return _Use(value, Arrangement(self._ranked(self.shape(value))))

    def _desc(self, use: _Use) -> dnn.MemoryDesc:
        return dnn.MemoryDesc.of(use.array(self._arrays))

    def tensor(self, name: str, use: _Use) -> dnn.MemoryDesc:
        self.tensors[name] = use
        return self._desc(use)

    def source(self, name: str, position: int = 0) -> dnn.MemoryDesc:
        self.quantized(name, self.node.dequantize.get(position))
        return self.tensor(name, self._use(self.node.input(position)))

    def quantized(self, name: str, how: Quantization | None, mask: int | None = None) -> None:
        """Leaves out scales of 1 and zero points of 0, which would cost time for nothing."""
        if how is None:
            return
        for kind, values, neutral, dtype in (
            ("scales", how.scales, 1, F32),
            ("zero_points", how.zero_points, 0, S32),
        ):
            if values != (neutral,):
                along = mask or 1 << normalize_axis_index(how.axis, self.rank)
                self._masks[kind][name] = along if len(values) > 1 else 0
                self._values[kind][name] = np.array(values, dtype)

    def destination(self) -> dict[str, Any]:
        """The descriptor's `dst` and `attr`. The inputs must be declared by now."""
        node = self.node
        for step in node.epilogue:
            if isinstance(step, Eltwise):
                self._post_ops = self._post_ops.eltwise(step.algorithm, step.alpha, step.beta)
            elif how := step.quantization:
                dtype = self._arrays[step.operand].dtype
                self._post_ops = self._post_ops.sum(how.scales[0], how.zero_points[0], dtype)
            elif step.algorithm == "prelu":
                self._prelu(self._use(step.operand).array(self._arrays))
            else:
                use = self._use(step.operand)
                self.binary(step.algorithm, use, self._desc(use))
        self.quantized("dst", node.quantize)
        attr = dnn.PrimitiveAttr(self._masks["scales"], self._masks["zero_points"], self._post_ops)
        return {"dst": self.tensor("dst", self._use(node.output)), "attr": attr}

    def binary(self, algorithm: str, operand: _Use | Array, desc: dnn.MemoryDesc) -> None:
        self._operands[len(self._post_ops)] = operand
        self._post_ops = self._post_ops.binary(algorithm, desc)

    def _prelu(self, slopes: Array) -> None:
        operand = dense(slopes.shape, F32, channels_last=True)
        operand[...] = slopes
        self._operands[len(self._post_ops)] = operand
        mask = sum(1 << axis for axis, dim in enumerate(slopes.shape) if dim != 1)
        self._post_ops = self._post_ops.prelu(mask)

    def product(
        self, kind: Any, arrangement: Arrangement, mask: int, engine: dnn.Engine, **keywords: Any
    ) -> Any:
        """A primitive with weights, which have one scale for each index of the dims in `mask`."""
        value, how = self.node.input(1), self.node.dequantize.get(1)
        weights = self._weights.get(value)
        if weights and how and weights.type.dtype == U8 and how.zero_points == (128,):
            arrangement, how = arrangement._replace(signed=True), replace(how, zero_points=(0,))
        self.quantized("weights", how, mask)
        if weights:
            dtype = S8 if arrangement.signed else weights.type.dtype
            desc = dnn.MemoryDesc(tuple(map(int, arrangement.dims)), dtype, "any")
        else:
            desc = self.tensor("weights", _Use(value, arrangement))
        src = self.source("src")
        pd = kind.PrimitiveDesc(
            src=src, weights=desc, engine=engine, **keywords, **self.destination()
        )
        if weights:
            self.tensors["weights"] = weights.packed(pd.weights_desc, arrangement, engine)
        return kind(pd)

    def binder(self, primitive: Any) -> Callable[[Arrays], Callable[[], object]]:
        tensors, operands, values = self.tensors, self._operands, self._values

        def bind(arrays: Arrays) -> Any:
            def resolved(given: Mapping[Any, Any]) -> dict[Any, Any]:
                return {k: v.array(arrays) if isinstance(v, _Use) else v for k, v in given.items()}

            return primitive.bind(**resolved(tensors), **values, post_ops=resolved(operands))

        return bind


def _conv(call: _PrimitiveCall, engine: dnn.Engine) -> Any:
    node = call.node
    dims, groups = call.graph.types[node.input(1)].shape, node.attrs["groups"]
    keywords = geometry_keywords(node.attrs["window"].over(call.shape(node.source), dims[2:]))
    if math.prod(call.shape(node.output)[2:]) < _FEWEST_PIXELS_FOR_WINOGRAD:
        keywords["algorithm"] = "direct"
    if bias := node.inputs[2]:
        keywords["bias"] = call.tensor("bias", _Use(bias, Arrangement(dims[:1])))
    if groups > 1:
        dims = (groups, dims[0] // groups, *dims[1:])
    mask = 0b11 if groups > 1 else 0b1
    return call.product(dnn.ConvolutionForward, Arrangement(dims), mask, engine, **keywords)


def _matmul(call: _PrimitiveCall, engine: dnn.Engine) -> Any:
    dims, transposed = call.graph.types[call.node.input(1)].shape, call.node.attrs.get("transposed")
    dims = (1,) * (call.rank - len(dims)) + (dims[::-1] if transposed else dims)
    return call.product(dnn.Matmul, Arrangement(dims, bool(transposed)), 1 << call.rank - 1, engine)


def _pool(call: _PrimitiveCall, engine: dnn.Engine) -> Any:
    slides = call.node.attrs["window"].over(call.shape(call.node.source))
    pd = dnn.PoolingForward.PrimitiveDesc(
        src=call.source("src"),
        kernel=[slide.kernel for slide in slides],
        algorithm=call.node.attrs["algorithm"],
        engine=engine,
        **geometry_keywords(slides),
        **call.destination(),
    )
    return dnn.PoolingForward(pd)


def _binary(call: _PrimitiveCall, engine: dnn.Engine) -> Any:
    pd = dnn.Binary.PrimitiveDesc(
        src0=call.source("src0", 0),
        src1=call.source("src1", 1),
        algorithm=call.node.attrs["algorithm"],
        engine=engine,
        **call.destination(),
    )
    return dnn.Binary(pd)


def _map(call: _PrimitiveCall, engine: dnn.Engine) -> Any:
    how = call.node.quantize
    if how and only_quantizes(call.node):
        # ONNX divides, where a dst scale is a product with the inverse. An image's few distinct
        # values often lie on ties, and there the two differ.
        later_axes = call.rank - 1 - normalize_axis_index(how.axis, call.rank)
        scales = np.array(how.scales, F32).reshape(-1, *[1] * later_axes)
        scales = np.array(scales, ndmin=call.rank)
        call.binary("div", scales, dnn.MemoryDesc.of(scales))
        call.node = replace(call.node, quantize=replace(how, scales=(1,)))
    pd = dnn.Reorder.PrimitiveDesc(src=call.source("src"), engine=engine, **call.destination())
    return dnn.Reorder(pd)


_PRIMITIVES = {
    "Binary": _binary,
    "Conv": _conv,
    "Map": _map,
    "MatMul": _matmul,
    "MaxPool": _pool,
    "AveragePool": _pool,
}
