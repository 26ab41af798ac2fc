"""Resize in terms of other nodes: a broadcast, or an interpolation along each axis."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pyonednn.base.errors import Unimplemented
from pyonednn.base.sizes import Size, same
from pyonednn.onnx.graph import (
    BOOL,
    BYTES,
    F32,
    S32,
    Array,
    Builder,
    Graph,
    Input,
    Node,
    OperandStep,
    Operator,
    PastLimit,
    PrimitiveRequest,
    Quantization,
    Rewriter,
    Role,
    Shape,
    ValueId,
)
from pyonednn.onnx.operators.logic import WHERE
from pyonednn.onnx.operators.pointwise import BINARY, MAP, dequantized
from pyonednn.onnx.operators.registry import define
from pyonednn.onnx.operators.sampling import Sampling, Stretch
from pyonednn.onnx.operators.views import EXPAND, RESHAPE, SLICE
from pyonednn.primitives.resampling.interpolation import Interpolation

MAX_TAPS = 1 << 14
"""Along one axis."""

_TAPS_PER_NODE = 8


def _load_resize(
    b: Builder,
    x: ValueId,
    roi: Input = None,
    scales: Input = None,
    sizes: Input = None,
    **attrs: Any,
) -> ValueId:
    """Before opset 11, as for Upsample, the scales come second, and samples lie one way only."""
    if b.opset < 11:
        roi, scales = None, roi
        attrs |= {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "simple"}
    sampling = b.described(Sampling, **attrs)
    if sampling.mode != "nearest" and b.dtypes[x] not in (F32, *BYTES):
        raise Unimplemented(f"it does not interpolate tensors of {b.dtypes[x]}")
    return b.add(
        _NEAREST if sampling.mode == "nearest" and not sampling.crops else _RESIZE,
        x,
        sampling=sampling,
        roi=roi if roi and sampling.crops else (),
        scales=scales or (),
        sizes=b.integers(sizes) or (),
    )


def _resized(x: Shape, *, sampling: Sampling, **parameters: Any) -> Shape:
    return tuple(axis.output for axis in sampling.over(x, **parameters))


def _lower_resize(r: Rewriter, node: Node) -> ValueId:
    parameters = dict(node.attrs)
    sampling: Sampling = parameters.pop("sampling")
    x, (shape, dtype) = node.source, r.graph.types[node.source]
    axes = sampling.over(shape, **parameters)
    if sampling.mode == "nearest" or dtype == F32:
        return _sample(r, x, sampling, axes)
    as_stored = Quantization((1.0,), (0,), 0, dtype)
    y = _sample(r, dequantized(r, x, as_stored), sampling, axes)
    return r.append(Node(MAP, (y,), node.outputs, node.origins, quantize=as_stored))


def _sample(r: Rewriter, x: ValueId, sampling: Sampling, axes: Sequence[Stretch]) -> ValueId:
    repeats = [sampling.repeats(axis) for axis in axes]
    if all(times is not None for times in repeats):
        x = _repeat(r, x, [times for times in repeats if times is not None])
        if sampling.mode != "nearest":  # It ends as at any other size, for the same fusions.
            x = r.add(BINARY, x, r.graph.add_constant(np.float32(1)), algorithm="mul")
        if not sampling.crops:
            return x

    masks = []
    # From the last axis to the first, so that the most is picked in the longest stretches.
    for index, axis in reversed(list(enumerate(axes))):
        if not axis.changes_nothing:
            x, inside = _blend(r, x, index, sampling, axis)
            masks.append(inside)
    if sampling.mode == "nearest":  # It ends as a repetition does, for the same fusions.
        x = r.add(RESHAPE, x, shape=r.graph.shape(x), allowzero=1)
    if sampling.crops:
        with np.errstate(all="ignore"):
            fill = np.array(sampling.extrapolation_value).astype(r.graph.types[x].dtype)
        for inside in masks or [r.graph.add_constant(True)]:
            x = r.add(WHERE, inside, x, r.graph.add_constant(fill))
    return x


def _repeat(r: Rewriter, x: ValueId, repeats: Sequence[Size]) -> ValueId:
    """Placement makes one copy of this, from a view with strides of 0."""
    pairs = list(zip(r.graph.shape(x), repeats, strict=True))
    spaced = [dim for size, n in pairs for dim in ((size,) if same(n, 1) else (size, 1))]
    spread = [dim for size, n in pairs for dim in ((size,) if same(n, 1) else (size, n))]
    x = r.add(EXPAND, r.add(RESHAPE, x, shape=spaced, allowzero=1), shape=spread)
    return r.add(RESHAPE, x, shape=[size * n for size, n in pairs], allowzero=1)


def _blend(
    r: Rewriter, x: ValueId, index: int, sampling: Sampling, axis: Stretch
) -> tuple[ValueId, ValueId]:
    """Resizes one axis. Also gives the mask of the outputs that lie inside the input."""
    count = sampling.tap_count(axis)
    if count > MAX_TAPS:
        raise PastLimit(f"it needs {count} taps along an axis, and at most {MAX_TAPS} run")
    later_axes = len(r.graph.shape(x)) - index - 1
    attrs = {"sampling": sampling, "count": count, "later_axes": later_axes, **axis._asdict()}
    inside, indices, weights = outputs = (ValueId(), ValueId(), ValueId())
    r.append(Node(_TABLES, (), outputs, r.origins, attrs))
    if sampling.mode == "nearest":
        return r.add(_PICK, x, indices, axis=index), inside
    so_far: tuple[OperandStep, ...] = ()
    for first in range(0, count, _TAPS_PER_NODE):
        ends = {"starts": [first], "ends": [first + _TAPS_PER_NODE]}
        inputs = (x, r.add(SLICE, indices, **ends), r.add(SLICE, weights, **ends))
        y = r.append(Node(_BLEND, inputs, (ValueId(),), r.origins, {"axis": index}, {}, so_far))
        so_far = (OperandStep("add", y),)
    return y, inside


def _interpolation(node: Node, graph: Graph) -> PrimitiveRequest:
    inputs = enumerate(zip(("src", "indices", "shares"), node.inputs, strict=False))
    roles = {name: Role(at, graph.shape(value)) for at, (name, value) in inputs if value}
    return PrimitiveRequest(Interpolation, node, roles, node.attrs)


_BLEND = Operator(
    "Blend",
    dtype=lambda x, *tables, axis: x,
    shape=lambda x, indices, *weights, axis: (*x[:axis], indices[1], *x[axis + 1 :]),
    primitive=_interpolation,
    dequantizes=False,
)
_PICK = replace(_BLEND, name="Pick", evaluate=lambda x, indices, *, axis: x.take(indices[0], axis))


def _table_shapes(*, count: int, later_axes: int, output: Size, **_attrs: Any) -> list[Shape]:
    return [(output, *[1] * later_axes), (count, output), (count, output)]


def _tables(*, sampling: Sampling, count: int, later_axes: int, **axis: Any) -> list[Array]:
    indices, weights, inside = sampling.samples(Stretch(**axis), count)
    return [inside.reshape(axis["output"], *[1] * later_axes), indices.astype(S32), weights]


_TABLES = Operator(
    "ResizeTables", dtype=lambda **_: [BOOL, S32, F32], shape=_table_shapes, evaluate=_tables
)
"""For one axis: where the outputs are inside, and each tap's indices and weights."""

_RESIZE = define("Resize", load=_load_resize, shape=_resized, lower=_lower_resize)
_NEAREST = replace(_RESIZE, name="NearestResize", selects=True)
define("Upsample", load=_load_resize)
