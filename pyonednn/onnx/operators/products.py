"""Convolutions and matrix products."""

import math
from dataclasses import replace
from typing import Any

from pyonednn.base.errors import InvalidArguments, invalid
from pyonednn.onnx.graph import (
    F32,
    Builder,
    Graph,
    Input,
    Node,
    Operator,
    PrimitiveRequest,
    Rewriter,
    Role,
    Shape,
    ValueId,
    broadcast,
    broadcasting,
)
from pyonednn.onnx.operators.arithmetic import ADD, MUL
from pyonednn.onnx.operators.pointwise import dequantized, only_f32
from pyonednn.onnx.operators.registry import define
from pyonednn.onnx.operators.views import RESHAPE, TRANSPOSE_MATRICES
from pyonednn.onnx.operators.windows import Sliding, Spreading
from pyonednn.primitives.convolution.deconvolution import DeconvolutionForward
from pyonednn.primitives.convolution.forward import ConvolutionForward
from pyonednn.primitives.matmul import Matmul
from pyonednn.values.geometry import geometry_keywords, transposed_geometry_keywords


def _load_conv(
    b: Builder, x: ValueId, w: ValueId, bias: Input = None, *, group: int = 1, **attrs: Any
) -> ValueId:
    return b.add(CONV, x, w, bias, window=b.described(Sliding, **attrs), groups=group)


def _conv_shape(
    x: Shape, w: Shape, bias: Shape | None, *, window: Sliding, groups: int, **_attrs: Any
) -> Shape:
    if len(w) != len(x) or len(x) < 3 or groups < 1 or w[1] * groups != x[1] or w[0] % groups:
        raise InvalidArguments(f"weights {w} in {groups} groups do not suit an input of {x}")
    if bias not in (None, w[:1]):
        raise invalid("the bias's shape", bias, f"{w[:1]}")
    return (x[0], w[0], *(slide.output for slide in window.over(x, w[2:])))


def _images(node: Node, graph: Graph) -> Role:
    """The weights fix the channels, and their packing must not depend on an open size."""
    batch, channels, *spatial = graph.shape(node.source)
    return Role(0, (batch, int(channels), *spatial))


def _convolution(node: Node, graph: Graph) -> PrimitiveRequest:
    (outputs, *rest), groups = map(int, graph.shape(node.input(1))), node.attrs["groups"]
    slides = node.attrs["window"].over(graph.shape(node.source), tuple(rest[1:]))
    keywords = geometry_keywords(slides)
    roles = {"src": _images(node, graph), "weights": Role(1, (outputs, *rest), scale_mask=0b1)}
    if groups > 1:
        roles["weights"] = Role(1, (groups, outputs // groups, *rest), scale_mask=0b11)
    if node.inputs[2]:
        roles["bias"] = Role(2, (outputs,))
    return PrimitiveRequest(ConvolutionForward, node, roles, keywords)


CONV = define(
    "Conv",
    load=_load_conv,
    dtype=only_f32,
    shape=_conv_shape,
    primitive=_convolution,
    terms=lambda y, x, w, *_: math.prod(w[1:]),
    is_product=True,
    slides=True,
)


def _load_conv_transpose(
    b: Builder, x: ValueId, w: ValueId, bias: Input = None, *, group: int = 1, **attrs: Any
) -> ValueId:
    return b.add(CONV_TRANSPOSE, x, w, bias, window=b.described(Spreading, **attrs), groups=group)


def _conv_transpose_shape(
    x: Shape, w: Shape, bias: Shape | None, *, window: Spreading, groups: int
) -> Shape:
    """Weights are (IC, OC/G, ...)."""
    if len(w) != len(x) or len(x) < 3 or groups < 1 or w[0] != x[1] or w[0] % groups:
        raise InvalidArguments(f"weights {w} in {groups} groups do not suit an input of {x}")
    if bias not in (None, (groups * w[1],)):
        raise invalid("the bias's shape", bias, f"{(groups * w[1],)}")
    return (x[0], groups * w[1], *(axis.input for axis in window.over(x, w[2:])))


def _quantize_each_group(r: Rewriter, node: Node) -> ValueId | None:
    """The groups share the weights' axis of outputs, and with it their scales and zero points."""
    how, groups = node.dequantize.get(1), node.attrs["groups"]
    if how is None or how.is_per_tensor or groups == 1:
        return None
    scales = how.scales * (groups if len(how.scales) > 1 else 1)
    zero_points = how.zero_points * (groups if len(how.zero_points) > 1 else 1)
    node = node.reading(1, node.input(1), replace(how, scales=scales, zero_points=zero_points))
    return r.append(replace(node, outputs=(ValueId(),)))


def _deconvolution(node: Node, graph: Graph) -> PrimitiveRequest:
    (inputs, outputs, *kernel), groups = map(int, graph.shape(node.input(1))), node.attrs["groups"]
    axes = node.attrs["window"].over(graph.shape(node.source), tuple(kernel))
    dims = (groups, inputs // groups, outputs, *kernel)
    weights = Role(1, dims, scale_mask=0b11, order=(0, 2, 1, *range(3, len(dims))))
    roles = {"src": _images(node, graph), "weights": weights}
    if node.inputs[2]:
        roles["bias"] = Role(2, (groups * outputs,))
    return PrimitiveRequest(DeconvolutionForward, node, roles, transposed_geometry_keywords(axes))


CONV_TRANSPOSE = define(
    "ConvTranspose",
    load=_load_conv_transpose,
    dtype=only_f32,
    shape=_conv_transpose_shape,
    lower=_quantize_each_group,
    primitive=_deconvolution,
    terms=lambda y, x, w, *_: math.prod(x) * math.prod(w[1:]) / math.prod(y),
    is_product=True,
    slides=True,
)


def _matmul_shape(x: Shape, w: Shape, *, transposed: bool = False, **_attrs: Any) -> Shape:
    w = w[::-1] if transposed else w
    if not (x and w) or x[-1] != w[-2:][0]:
        raise InvalidArguments(f"cannot multiply matrices of {x} and {w}")
    return (*broadcast(x[:-2], w[:-2]), *x[-2:-1], *w[1:][-1:])


def _vectors_as_matrices(r: Rewriter, node: Node) -> ValueId | None:
    """A vector is a matrix of one row on the left, and of one column on the right."""
    x, w = map(r.graph.shape, node.reads[:2])
    if len(w) == 1 and node.dequantize and not node.dequantize[1].is_per_tensor:
        # Its rank was not known when the product became int8, and its only axis is the sum's.
        reals = tuple(dequantized(r, node.input(i), node.dequantize[i]) for i in (0, 1))
        node = replace(node, inputs=reals, dequantize={})
    if 1 not in (len(x), len(w)):
        return None
    product = replace(node, outputs=(ValueId(),))
    for position, (shape, matrix) in enumerate(((x, (1, *x)), (w, (*w, 1)))):
        if len(shape) == 1:
            view = r.add(RESHAPE, node.input(position), shape=matrix, allowzero=1)
            product = product.reading(position, view)
    return r.add(RESHAPE, r.append(product), shape=r.graph.shape(node.output), allowzero=1)


def _matmul(node: Node, graph: Graph) -> PrimitiveRequest:
    x, w, result = map(graph.shape, (node.source, node.input(1), node.output))
    transposed, batch = bool(node.attrs.get("transposed")), result[:-2]
    w = w[::-1] if transposed else w
    src = Role(0, (*broadcasting(x[:-2], batch), x[-2], w[-2]))
    weights = Role(1, (*broadcasting(w[:-2], batch), *w[-2:]), transposed, 1 << len(result) - 1)
    return PrimitiveRequest(Matmul, node, {"src": src, "weights": weights})


MATMUL: Operator = define(
    "MatMul",
    load=lambda b, x, w: b.add(MATMUL, x, w),
    dtype=only_f32,
    shape=_matmul_shape,
    lower=_vectors_as_matrices,
    primitive=_matmul,
    terms=lambda y, x, *_: x[-1],
    along_rows=True,
    is_product=True,
)


def _load_gemm(
    b: Builder,
    x: ValueId,
    w: ValueId,
    bias: Input = None,
    *,
    alpha: float = 1,
    beta: float = 1,
    transA: int = 0,
    transB: int = 0,
) -> ValueId:
    y = b.add(MATMUL, b.add(TRANSPOSE_MATRICES, x) if transA else x, w, transposed=bool(transB))
    y = y if alpha == 1 else b.add(MUL, y, b.constant(alpha, F32))
    if bias is None or beta == 0:
        return y
    return b.add(ADD, y, bias if beta == 1 else b.add(MUL, bias, b.constant(beta, F32)))


GEMM = define("Gemm", load=_load_gemm)
