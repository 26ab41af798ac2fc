"""The operators that scale each element by statistics of others."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from pyonednn.base.errors import InvalidArguments, Unimplemented, invalid
from pyonednn.onnx.graph import (
    F32,
    Array,
    Builder,
    Graph,
    Input,
    Node,
    OperandStep,
    Operator,
    PrimitiveRequest,
    Rewriter,
    Role,
    Shape,
    ValueId,
)
from pyonednn.onnx.operators.arithmetic import ADD, DIV, MUL, RECIPROCAL, SQRT, SUB
from pyonednn.onnx.operators.pointwise import BINARY, as_map, function, only_f32
from pyonednn.onnx.operators.reductions import REDUCE_L1, REDUCE_L2, REDUCE_MEAN
from pyonednn.onnx.operators.registry import define
from pyonednn.onnx.operators.views import EXPAND, RESHAPE
from pyonednn.primitives.rows.group_normalization import GroupNormalizationForward
from pyonednn.primitives.rows.layer_normalization import LayerNormalizationForward
from pyonednn.primitives.rows.softmax import SoftmaxForward
from pyonednn.values.rows import checked_groups


def _batch_normalized(
    x: Shape,
    scale: Shape,
    shift: Shape,
    mean: Shape,
    variance: Shape,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0,
    training_mode: int = 0,
    spatial: int = 1,
) -> Shape:
    if not spatial:
        raise Unimplemented("statistics for each element are not supported")
    if training_mode:
        raise Unimplemented("training mode is not supported")
    channels = x[1] if len(x) > 1 else 1
    for shape in (scale, shift, mean, variance):
        if math.prod(shape) != channels:
            raise InvalidArguments(f"got a parameter of shape {shape} for {channels} channels")
    return x


@np.errstate(all="ignore")
def _lower_batch_normalization(r: Rewriter, node: Node) -> ValueId:
    x = r.graph.shape(node.source)
    per_channel = (-1, *[1] * len(x[2:])) if x else ()
    scale, shift, mean, variance = (
        r.graph.constant(value).astype(float).reshape(per_channel) for value in node.reads[1:]
    )
    scale = scale / np.sqrt(variance + node.attrs.get("epsilon", 1e-5))
    return as_map(
        r,
        node,
        OperandStep("mul", r.graph.add_constant(scale.astype(F32))),
        OperandStep("add", r.graph.add_constant((shift - mean * scale).astype(F32))),
    )


define(
    "BatchNormalization",
    dtype=lambda x, *parameters, **_: only_f32(x),
    shape=_batch_normalized,
    lower=_lower_batch_normalization,
    constant_inputs=(1, 2, 3, 4),
)


def _sum_of_near_squares(x: Array, *, size: int) -> Array:
    """Over the `size` channels around each."""
    squares, total, channels = x * x, np.zeros_like(x), x.shape[1]
    for shift in range(max(-((size - 1) // 2), 1 - channels), min(size // 2 + 1, channels)):
        first, end = max(-shift, 0), channels - max(shift, 0)
        total[:, first:end] += squares[:, first + shift : end + shift]
    return total


def _with_channels(x: Shape, *, size: int) -> Shape:
    if len(x) < 2:
        raise invalid("the input's shape", x, "(N, C) and any further dims")
    return x


_SUM_OF_NEAR_SQUARES = Operator(
    "SumOfNearSquares", shape=_with_channels, evaluate=_sum_of_near_squares
)


def _load_lrn(
    b: Builder, x: ValueId, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1
) -> ValueId:
    if size < 1:
        raise invalid("size", size, "at least 1")
    base = function(b, b.add(_SUM_OF_NEAR_SQUARES, x, size=size), "linear", alpha / size, bias)
    return b.add(MUL, function(b, base, "pow", 1, -beta), x)


define("LRN", load=_load_lrn)


def _scaled_to_unit(b: Builder, x: ValueId, axis: int, epsilon: float) -> tuple[ValueId, ValueId]:
    """`x` over its root mean square, and the inverse of that. The passes fuse these nodes."""
    mean_square = b.add(REDUCE_MEAN, function(b, x, "square"), axes=[axis], and_later_axes=True)
    root = b.add(SQRT, b.add(ADD, mean_square, b.constant(epsilon, F32)))
    return b.add(DIV, x, root), b.add(RECIPROCAL, root)


def _load_layer_normalization(
    b: Builder,
    x: ValueId,
    scale: ValueId,
    shift: Input = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> list[ValueId]:
    mean = b.add(REDUCE_MEAN, x, axes=[axis], and_later_axes=True)
    y, inverse_deviation = _scaled_to_unit(b, b.add(SUB, x, mean), axis, epsilon)
    y = b.add(MUL, y, scale)
    return [b.add(ADD, y, shift) if shift else y, mean, inverse_deviation]


def _load_rms_normalization(
    b: Builder,
    x: ValueId,
    scale: ValueId,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> list[ValueId]:
    y, inverse_root = _scaled_to_unit(b, x, axis, epsilon)
    return [b.add(MUL, y, scale), inverse_root]


LAYER_NORMALIZATION = define("LayerNormalization", load=_load_layer_normalization)
RMS_NORMALIZATION = define("RMSNormalization", load=_load_rms_normalization)


def _normalization(node: Node, graph: Graph) -> PrimitiveRequest:
    return PrimitiveRequest(LayerNormalizationForward, node, {"src": Role(0)}, node.attrs)


NORMALIZATION = Operator("Normalization", dtype=only_f32, primitive=_normalization, along_rows=True)
"""Over the last axis, with `epsilon` and `rms`."""


def _group_normalized(
    x: Shape,
    scale: Shape,
    shift: Shape,
    *,
    epsilon: float,
    groups: int | None = None,
    scales_groups: bool = False,
) -> Shape:
    count = checked_groups(1 if groups is None else groups, x)
    if not scale == shift == (count if scales_groups else x[1],):
        raise InvalidArguments(f"a scale of {scale} and a bias of {shift} do not suit {x}")
    return x


def _for_each_channel(r: Rewriter, node: Node) -> ValueId | None:
    """Before opset 21, a scale and a bias have one value for each group."""
    if not node.attrs.get("scales_groups"):
        return None
    groups, channels = node.attrs["groups"], r.graph.shape(node.source)[1]

    def repeated(value: ValueId) -> ValueId:
        column = r.add(RESHAPE, value, shape=(groups, 1))
        return r.add(RESHAPE, r.add(EXPAND, column, shape=(1, channels // groups)), shape=[-1])

    attrs = {**node.attrs, "scales_groups": False}
    return r.add(node.op, node.source, *map(repeated, node.reads[1:]), **attrs)


def _group_normalization(node: Node, graph: Graph) -> PrimitiveRequest:
    channels = graph.shape(node.source)[1]
    roles = {"src": Role(0), "scale": Role(1, (channels,)), "shift": Role(2, (channels,))}
    keywords = {"groups": node.attrs.get("groups", int(channels)), "epsilon": node.attrs["epsilon"]}
    return PrimitiveRequest(GroupNormalizationForward, node, roles, keywords)


def _load_group_normalization(
    b: Builder,
    x: ValueId,
    scale: ValueId,
    shift: ValueId,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> ValueId:
    attrs = {"groups": num_groups, "epsilon": epsilon, "scales_groups": b.opset < 21}
    return b.add(_GROUP_NORMALIZATION, x, scale, shift, **attrs)


def _load_instance_normalization(
    b: Builder, x: ValueId, scale: ValueId, shift: ValueId, *, epsilon: float = 1e-5
) -> ValueId:
    return b.add(_GROUP_NORMALIZATION, x, scale, shift, epsilon=epsilon)


_GROUP_NORMALIZATION = define(
    "GroupNormalization",
    load=_load_group_normalization,
    dtype=only_f32,
    shape=_group_normalized,
    lower=_for_each_channel,
    primitive=_group_normalization,
    dequantizes=False,
)
define("InstanceNormalization", load=_load_instance_normalization)


def _load_lp_normalization(b: Builder, x: ValueId, *, axis: int = -1, p: int = 2) -> ValueId:
    """A vector of zeros is divided by 1."""
    if p not in (1, 2):
        raise invalid("p", p, "1 or 2")
    zero = b.constant(0, only_f32(b.dtypes[x]))
    norm = b.add(REDUCE_L1 if p == 1 else REDUCE_L2, x, axes=[axis])
    return b.add(DIV, x, b.add(ADD, norm, b.add(BINARY, norm, zero, algorithm="eq")))


def _load_mean_variance(b: Builder, x: ValueId, *, axes: Sequence[int] = (0, 2, 3)) -> ValueId:
    centred = b.add(SUB, x, b.add(REDUCE_MEAN, x, axes=axes))
    deviation = b.add(SQRT, b.add(REDUCE_MEAN, function(b, centred, "square"), axes=axes))
    return b.add(DIV, centred, b.add(ADD, deviation, b.constant(1e-9, F32)))


define("LpNormalization", load=_load_lp_normalization)
define("MeanVarianceNormalization", load=_load_mean_variance)


def _softmax_shape(x: Shape, *, axis: int, **_attrs: Any) -> Shape:
    normalize_axis_index(axis, len(x))
    return x


def _lower_softmax(r: Rewriter, node: Node) -> ValueId:
    shape, algorithm = r.graph.shape(node.source), node.attrs["algorithm"]
    axis = node.attrs["axis"] % len(shape) - len(shape)
    if axis == -1 or not node.attrs["and_later_axes"]:
        return r.add(SOFTMAX, node.source, axis=axis, algorithm=algorithm)
    rows = r.add(RESHAPE, node.source, shape=(*shape[:axis], math.prod(shape[axis:])), allowzero=1)
    y = r.add(SOFTMAX, rows, axis=-1, algorithm=algorithm)
    return r.add(RESHAPE, y, shape=shape, allowzero=1)


def _softmax(node: Node, graph: Graph) -> PrimitiveRequest:
    return PrimitiveRequest(SoftmaxForward, node, {"src": Role(0)}, node.attrs)


SOFTMAX = Operator(
    "Softmax",
    dtype=only_f32,
    shape=_softmax_shape,
    lower=_lower_softmax,
    primitive=_softmax,
    along_rows=True,
)
"""Once it is lowered, its `axis` is negative."""


def softmax(
    b: Builder, x: ValueId, axis: int = -1, opset: int = 13, algorithm: str = "softmax"
) -> ValueId:
    """Before opset 13, it takes `axis` and all later ones together."""
    return b.add(SOFTMAX, x, axis=axis, and_later_axes=opset < 13, algorithm=algorithm)


def _define_softmax(name: str, algorithm: str) -> None:
    def load(b: Builder, x: ValueId, *, axis: int | None = None) -> ValueId:
        usual = 1 if b.opset < 13 else -1
        return softmax(b, x, usual if axis is None else axis, b.opset, algorithm)

    define(name, load=load)


_define_softmax("Softmax", "softmax")
_define_softmax("LogSoftmax", "log")
