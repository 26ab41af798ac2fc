"""Given the inputs' shapes: finds every type, folds shape arithmetic, and picks the primitives."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from pyonednn.base.errors import Unimplemented
from pyonednn.onnx import glue
from pyonednn.onnx.graph import (
    F32,
    Combine,
    Graph,
    Node,
    Shape,
    ValueId,
)
from pyonednn.onnx.inference import output_types, parameter, stand_in
from pyonednn.onnx.resizing import resize
from pyonednn.onnx.simplifying import fold
from pyonednn.onnx.windows import Window, overhang_correction
from pyonednn.values.post_ops import Eltwise


def specialize(graph: Graph) -> None:
    """`graph.types` must hold the inputs'."""
    graph.types.update({value: weights.type for value, weights in graph.weights.items()})
    nodes = []
    same: dict[ValueId, ValueId] = {}
    for original in graph.nodes:
        original = original.renamed(same)
        with original.blamed():
            if fold(graph, original):
                continue
            # A rewrite resumes only once the node that it gave last has its types.
            for node in _REWRITES.get(original.op, _unchanged)(graph, original):
                node = node.renamed(same)
                graph.types.update(zip(node.outputs, output_types(graph, node), strict=True))
                if _changes_nothing(graph, node):
                    same[node.output] = node.source
                else:
                    nodes.append(node)
    graph.outputs = {name: same.get(value, value) for name, value in graph.outputs.items()}
    graph.keep(nodes)


def _changes_nothing(graph: Graph, node: Node) -> bool:
    """Exporters leave such nodes for other shapes or types, and they would stop a fusion."""
    if node.op == "Pad":
        return not graph.constants[node.input(1)].any()
    keeps_order = node.op in (*glue.RESHAPES, "Cast", "Expand")
    return keeps_order and graph.types[node.source] == graph.types[node.output]


def _unchanged(graph: Graph, node: Node) -> Iterator[Node]:
    yield node


def _as_map(node: Node, *epilogue: Eltwise | Combine) -> Node:
    return Node("Map", (node.source,), node.outputs, node.origins, epilogue=epilogue)


def _reshaping(graph: Graph, node: Node, x: ValueId, shape: Shape, y: ValueId) -> Node:
    dims = graph.add_constant(np.array(shape, np.int64))
    return node.part("Reshape", x, dims, output=y, allowzero=1)


def _shape(graph: Graph, node: Node) -> Iterator[Node]:
    graph.add_constant(glue.evaluate(node, [stand_in(graph, node.source)])[0], node.output)
    yield from ()


def _arithmetic(graph: Graph, node: Node) -> Iterator[Node]:
    a, b = node.reads
    bound = graph.constants.get(b)
    if not graph.types[a].dtype == graph.types[b].dtype == F32 or node.attrs:
        yield node
    elif node.op in ("Max", "Min") and bound is not None and bound.shape == () and bound == bound:
        limits = (bound.item(), math.inf) if node.op == "Max" else (-math.inf, bound.item())
        yield _as_map(node, Eltwise("clip", *limits))
    else:
        yield replace(node, op="Binary", attrs={"algorithm": node.op.lower()})


def _batch_normalization(graph: Graph, node: Node) -> Iterator[Node]:
    shape = graph.types[node.source].shape
    scale, shift, mean, variance = (
        parameter(graph, value).astype(float).reshape(shape[1], *[1] * len(shape[2:]))
        for value in node.reads[1:]
    )
    scale = scale / np.sqrt(variance + node.attrs["epsilon"])
    yield _as_map(
        node,
        Combine("mul", graph.add_constant(scale.astype(F32))),
        Combine("add", graph.add_constant((shift - mean * scale).astype(F32))),
    )


def _prelu(graph: Graph, node: Node) -> Iterator[Node]:
    x, slopes = node.reads
    np.broadcast_to(parameter(graph, slopes), graph.types[x].shape)
    yield _as_map(node, Combine("prelu", slopes))


def _pow(graph: Graph, node: Node) -> Iterator[Node]:
    exponent = parameter(graph, node.input(1))
    if exponent.size != 1 or exponent.ndim > len(graph.types[node.source].shape):
        raise Unimplemented("a tensor of exponents is not supported")
    power = exponent.item()
    yield _as_map(node, Eltwise("square") if power == 2 else Eltwise("pow", 1, power))


def _pool(graph: Graph, node: Node) -> Iterator[Node]:
    """An average that counts padding leaves out what `ceil_mode` adds to it, as in PyTorch.

    PyTorch has no dilated average. There ONNX's own definition holds, which counts that too.
    """
    slides = node.attrs["window"].over(graph.types[node.source].shape)
    overhangs = any(s.overhangs for s in slides) and all(s.dilation == 1 for s in slides)
    if node.attrs["algorithm"] == "avg_include_padding" and overhangs:
        correction = graph.add_constant(overhang_correction(slides))
        node = replace(node, epilogue=(Combine("mul", correction),))
    yield node


def _reduce_mean(graph: Graph, node: Node) -> Iterator[Node]:
    """Over the spatial axes it is a global pool, also where the channels are the last axis."""
    x, (shape, dtype) = node.source, graph.types[node.source]
    rank, given = len(shape), node.optional(1)
    axes = parameter(graph, given) if given else None
    reduced = glue.reduced_axes(rank, axes, node.attrs.get("noop_with_empty_axes", 0))
    kept = [axis for axis in range(rank) if axis not in reduced]
    if not (kept in ([0, 1], [0, rank - 1]) and 3 <= rank <= 5 and dtype == F32 and all(shape)):
        yield node
        return
    if kept != [0, 1]:
        yield (view := node.part("Transpose", x, perm=[*kept, *reduced]))
        x = view.output
    yield (pool := node.part("Pool", x, window=Window(), algorithm="avg_exclude_padding"))
    ones = [1 if axis in reduced else dim for axis, dim in enumerate(shape)]
    dims = ones if node.attrs.get("keepdims", 1) else [shape[axis] for axis in kept]
    yield _reshaping(graph, node, pool.output, tuple(dims), node.output)


def _matmul(graph: Graph, node: Node) -> Iterator[Node]:
    """A vector is a matrix of one row on the left, and of one column on the right."""
    x, w = (graph.types[value].shape for value in node.reads)
    if 1 not in (len(x), len(w)):
        yield node
        return
    product = replace(node, outputs=(ValueId(),))
    for position, (shape, matrix) in enumerate(((x, (1, *x)), (w, (*w, 1)))):
        if len(shape) == 1:
            product = product.reading(position, ValueId())
            yield _reshaping(graph, node, node.input(position), matrix, product.input(position))
    yield product
    *batch, rows, columns = graph.types[product.output].shape
    shape = (*batch, *[rows][: len(x) - 1], *[columns][: len(w) - 1])
    yield _reshaping(graph, node, product.output, shape, node.output)


_REWRITES: dict[str, Callable[[Graph, Node], Iterable[Node]]] = {
    **dict.fromkeys(("Add", "Div", "Max", "Min", "Mul", "Sub"), _arithmetic),
    "BatchNormalization": _batch_normalization,
    "MatMul": _matmul,
    "PRelu": _prelu,
    "Pow": _pow,
    "Pool": _pool,
    "ReduceMean": _reduce_mean,
    "Resize": resize,
    "Shape": _shape,
}
