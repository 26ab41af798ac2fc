"""Products of stored bytes, whose zero points and scales are tensors that a run may compute.

A node's inputs are `x, w, bias, x_zero, w_zero, x_scale, w_scale`, of which all but the factors may
be absent. `axes` says where one-dimensional parameters lie in each factor, and `to` is s32 for the
exact sums, or f32. Lowering leaves the scales and the bias to pointwise nodes, which then join
the epilogue.
"""

import functools
import math
from dataclasses import replace
from typing import Any, NamedTuple

from pyonednn.base.errors import InvalidArguments, Unimplemented, invalid
from pyonednn.base.sizes import same
from pyonednn.onnx.graph import (
    BYTES,
    F32,
    S32,
    Builder,
    DType,
    Graph,
    Input,
    Node,
    Operator,
    PrimitiveRequest,
    Quantization,
    Rewriter,
    Shape,
    ValueId,
    broadcasting,
)
from pyonednn.onnx.operators.arithmetic import CAST
from pyonednn.onnx.operators.pointwise import BINARY
from pyonednn.onnx.operators.products import CONV, MATMUL
from pyonednn.onnx.operators.quantization import DEQUANTIZE, parameter_shape
from pyonednn.onnx.operators.registry import define
from pyonednn.onnx.operators.views import RESHAPE

BIAS, ZERO_POINTS, SCALES = 2, (3, 4), (5, 6)


class _Parameter(NamedTuple):
    """A factor's scales or zero points."""

    value: ValueId
    dims: Shape
    """Its own, at the factor's rank."""
    axes: frozenset[int]
    """Those of `_free_axes` along which it varies."""
    factors_out: bool
    """Whether it varies along no other."""


def _parameter(
    product: Operator, graph: Graph, node: Node, factor: int, position: int
) -> _Parameter | None:
    if (value := node.optional(position)) is None:
        return None
    whole = graph.shape(node.input(factor))
    dims = parameter_shape(graph.shape(value), whole, node.attrs["axes"][factor])
    known = graph.constants.get(value)
    if known is not None and known.size > 1 and known.min() == known.max():
        value, dims = graph.add_constant(known.flat[0]), (1,) * len(dims)
    free, spread = _free_axes(product, graph, node)[factor], broadcasting(dims, whole)
    axes = frozenset(axis for axis in free if not same(spread[axis], 1))
    factors_out = all(dims[axis] == 1 for axis in range(-len(dims), 0) if axis not in free)
    return _Parameter(value, dims, axes, factors_out)


def _free_axes(product: Operator, graph: Graph, node: Node) -> tuple[set[int], set[int]]:
    """For each factor, those along which the primitive lets its parameters vary, from the end."""
    x, w = (len(graph.shape(node.input(factor))) for factor in (0, 1))
    if product is CONV:
        return set(), {-w}
    return set(range(-x, -1)), {-2 if node.attrs.get("transposed") else -1} if w > 1 else set()


def _lower(product: Operator, r: Rewriter, node: Node) -> ValueId:
    zero_points, scales = (
        [_parameter(product, r.graph, node, *places) for places in enumerate(positions)]
        for positions in (ZERO_POINTS, SCALES)
    )
    factors_out = all(given.factors_out for given in (*zero_points, *scales) if given)
    if factors_out and all(r.graph.types[node.input(i)].dtype in BYTES for i in (0, 1)):
        sums = _lowered(product, r, _sums(r, node, zero_points))
        return _scaled(product, r, node, sums, *scales)
    if not all(scales):
        raise Unimplemented(
            "zero points may differ only between a matrix's rows, or the weights' output channels"
        )
    return _lowered(product, r, _in_f32(product, r, node))


def _lowered(rules: Operator, r: Rewriter, node: Node) -> ValueId:
    r.graph.infer(node)
    return (rules.lower and rules.lower(r, node)) or r.append(node)


def _sums(r: Rewriter, node: Node, zero_points: list[_Parameter | None]) -> Node:
    """One constant zero point becomes a quantization's. Any others become a list of s32."""
    sums = replace(node, inputs=(*node.inputs[:2], None, None, None), outputs=(ValueId(),))
    for factor, given in enumerate(zero_points):
        stored = node.input(factor)
        how = Quantization.unscaled(r.graph.types[stored].dtype)
        if given and given.value in r.graph.constants and not given.axes:
            how = replace(how, zero_points=(r.graph.constants[given.value].item(),))
        elif given:
            listed = _reshaped(r, given.value, (math.prod(given.dims),))
            sums = sums.reading(ZERO_POINTS[factor], _as_type(r, listed, S32))
        sums = sums.reading(factor, stored, how)
    varying = [given.axes if given else frozenset() for given in zero_points]
    return replace(sums, attrs={**node.attrs, "varying": varying})


def _scaled(
    product: Operator,
    r: Rewriter,
    node: Node,
    sums: ValueId,
    x_scale: _Parameter | None,
    w_scale: _Parameter | None,
) -> ValueId:
    """In a primitive's order: `sums * (x_scale * w_scale) + bias`."""
    if not (x_scale and w_scale):
        return sums
    rank = len(r.graph.shape(sums))
    per_channel = (-1, *[1] * (rank - 2 if product is CONV else 0))
    # The result lacks K's axis if the weights are a vector.
    per_row = x_scale.dims[:-1] if len(w_scale.dims) == 1 else x_scale.dims
    scales = (
        _reshaped(r, scale.value, dims if scale.axes else ())
        for scale, dims in ((x_scale, per_row), (w_scale, per_channel))
    )
    y = r.add(BINARY, sums, r.add(BINARY, *scales, algorithm="mul"), algorithm="mul")
    bias = node.optional(BIAS)
    return r.add(BINARY, y, _reshaped(r, bias, per_channel), algorithm="add") if bias else y


def _reshaped(r: Rewriter, value: ValueId, shape: Shape) -> ValueId:
    return r.add(RESHAPE, value, shape=shape, allowzero=1)


def _as_type(r: Rewriter, value: ValueId, dtype: DType) -> ValueId:
    return value if r.graph.types[value].dtype == dtype else r.add(CAST, value, to=dtype)


def _in_f32(product: Operator, r: Rewriter, node: Node) -> Node:
    """As it was written, since its shapes show that a scale varies along the sum."""
    attrs, inputs = dict(node.attrs), list(node.inputs[: BIAS + (product is CONV)])
    del attrs["to"]
    for factor, axis in enumerate(attrs.pop("axes")):
        stored, scale, zero_point = map(node.input, (factor, SCALES[factor], ZERO_POINTS[factor]))
        three = stored, scale, _as_type(r, zero_point, r.graph.types[stored].dtype)
        real = Node(DEQUANTIZE, three, (ValueId(),), r.origins, {"axis": axis, "block_size": 0})
        inputs[factor] = _lowered(DEQUANTIZE, r, real)
    return Node(product, tuple(inputs), (ValueId(),), r.origins, attrs)


def _request(product: Operator, node: Node, graph: Graph) -> PrimitiveRequest:
    assert product.primitive
    request: PrimitiveRequest = product.primitive(node, graph)
    rank, (rows, channels) = len(graph.shape(node.output)), node.attrs["varying"]
    roles = dict(request.roles)
    masks = {
        "src": sum(1 << rank + axis for axis in rows),
        "weights": (channels and roles["weights"].scale_mask) or 0,
    }
    for (name, mask), position in zip(masks.items(), ZERO_POINTS, strict=True):
        if listed := node.inputs[position]:
            roles[name] = roles[name]._replace(zero_points=(listed, mask))
    return request._replace(roles=roles)


def _define(product: Operator, axes: tuple[int, int]) -> Operator:
    def load(
        b: Builder, x: ValueId, w: ValueId, x_zero: Input = None, w_zero: Input = None, **attrs: Any
    ) -> ValueId:
        for factor, zero_point in ((x, x_zero), (w, w_zero)):
            _check_types(b.dtypes[factor], b.dtypes[zero_point or factor])
        # The float product reads the attributes, and is then left without a reader.
        b.load(product, *[b.constant(0, F32)] * 2, **attrs)
        attrs = {**b.graph.nodes[-1].attrs, "axes": axes, "to": S32}
        return b.add(op, x, w, None, x_zero, w_zero, **attrs)

    def shape(*inputs: Shape | None, **attrs: Any) -> Shape:
        return product.shape(*inputs[: BIAS + (product is CONV)], **attrs)  # type: ignore[return-value]

    op: Operator = define(
        f"{product.name}Integer",
        load=load,
        dtype=lambda *_inputs, to, **_attrs: to,
        shape=shape,
        lower=functools.partial(_lower, product),
        primitive=functools.partial(_request, product),
        terms=product.terms,
        is_product=True,
        slides=product.slides,
    )
    return op


def _check_types(factor: DType, zero_point: DType) -> None:
    if factor not in BYTES:
        raise invalid("a factor's type", str(factor), "int8 or uint8")
    if zero_point != factor:
        raise InvalidArguments(f"got a tensor of {factor} with a zero point of {zero_point}")


MATMUL_INTEGER = _define(MATMUL, (-2, -1))
INTEGER_PRODUCTS = {CONV: _define(CONV, (1, 0)), MATMUL: MATMUL_INTEGER}
"""By the float product that each stands for."""
