"""Finds the shapes and types of a node's outputs from those of its inputs."""

from collections.abc import Callable

import numpy as np

from pyonednn.base.errors import InvalidArguments, Unimplemented, invalid
from pyonednn.onnx import glue
from pyonednn.onnx.graph import (
    F32,
    S8,
    S32,
    U8,
    Array,
    Graph,
    Node,
    Shape,
    TensorType,
    ValueId,
)
from pyonednn.onnx.simplifying import parameters


def stand_in(graph: Graph, value: ValueId) -> Array:
    """A constant, or else zeros that take no memory."""
    if value in graph.constants:
        return graph.constants[value]
    shape, dtype = graph.types[value]
    return np.broadcast_to(np.zeros((), dtype), shape)


def parameter(graph: Graph, value: ValueId) -> Array:
    """An input whose values a plan is made for."""
    if value not in graph.constants:
        raise Unimplemented("a parameter that the model's layers compute is not supported")
    return graph.constants[value]


def output_types(graph: Graph, node: Node) -> list[TensorType]:
    if node.op in glue.OPERATORS:
        if not node.op.endswith("Linear"):
            for value in parameters(node):
                parameter(graph, value)
        results = glue.evaluate(node, node.arguments(lambda value: stand_in(graph, value)))
        return [TensorType(array.shape, array.dtype) for array in results]

    shapes = [graph.types[value].shape for value in node.inputs if value]
    shape = _SHAPES[node.op](node, *shapes)
    dtype = graph.types[node.source].dtype
    if node.op == "Pool" and node.attrs["algorithm"] == "max" and dtype in (S8, U8):
        return [TensorType(shape, dtype)]
    _check_types(graph, node)
    if node.attrs.get("integer"):
        if not node.dequantize:
            raise Unimplemented("zero points for each row, or of several dims, are not supported")
        return [TensorType(shape, S32)]
    return [TensorType(shape, (node.quantize and node.quantize.dtype) or F32)]


def _check_types(graph: Graph, node: Node) -> None:
    for position, value in enumerate(node.reads):
        dtype, how = graph.types[value].dtype, node.dequantize.get(position)
        if how and how.dtype is not None and how.dtype != dtype:
            raise InvalidArguments(f"got a tensor of {dtype} with a zero point of {how.dtype}")
        if dtype not in ((S8, U8, S32) if how else (F32,)):
            raise Unimplemented(f"it does not support tensors of {dtype}")


def _conv_shape(node: Node, x: Shape, w: Shape, bias: Shape | None = None) -> Shape:
    groups = node.attrs["groups"]
    if len(w) != len(x) or len(x) < 3 or groups < 1 or w[1] * groups != x[1] or w[0] % groups:
        raise InvalidArguments(f"weights {w} in {groups} groups do not suit an input of {x}")
    if bias not in (None, w[:1]):
        raise invalid("the bias's shape", bias, f"{w[:1]}")
    return (x[0], w[0], *(slide.output for slide in node.attrs["window"].over(x, w[2:])))


def _matmul_shape(node: Node, x: Shape, w: Shape) -> Shape:
    w = w[::-1] if node.attrs.get("transposed") else w
    if min(len(x), len(w)) < 2 or x[-1] != w[-2]:
        raise InvalidArguments(f"cannot multiply matrices of {x} and {w}")
    return (*np.broadcast_shapes(x[:-2], w[:-2]), x[-2], w[-1])


_SHAPES: dict[str, Callable[..., Shape]] = {
    "Binary": lambda node, a, b: np.broadcast_shapes(a, b),
    "Conv": _conv_shape,
    "Map": lambda node, x: x,
    "MatMul": _matmul_shape,
    "Pool": lambda node, x: (*x[:2], *(slide.output for slide in node.attrs["window"].over(x))),
}
