"""The passes for scales and zero points that only a run knows. None of them changes a rounding."""

from dataclasses import replace

from pyonednn.onnx.graph import F32, Graph, Node, ValueId
from pyonednn.onnx.operators.arithmetic import CAST
from pyonednn.onnx.operators.gathers import GATHER
from pyonednn.onnx.operators.integer_products import BIAS, INTEGER_PRODUCTS, ZERO_POINTS
from pyonednn.onnx.operators.quantization import DEQUANTIZE, DYNAMIC_QUANTIZE


def gather_before_dequantizing(graph: Graph) -> None:
    """A quantized table then stays as small as it is stored. Scales for its rows go with them."""
    writers, nodes = graph.writers(), []
    for node in graph.nodes:
        table = writers.get(node.source) if node.op is GATHER else None
        if table and _dequantizes_by_axis(table) and graph.constants.keys() >= set(table.reads):
            nodes += _gathered_first(graph, node, table)
        else:
            nodes.append(node)
    graph.keep(nodes)


def _dequantizes_by_axis(node: Node) -> bool:
    return node.op is DEQUANTIZE and not node.attrs["block_size"]


def _gathered_first(graph: Graph, gather: Node, table: Node) -> list[Node]:
    stored, *parameters = (graph.constants[value] for value in table.reads)
    axis, picked = table.attrs["axis"], gather.attrs.get("axis", 0)
    with table.blamed():
        graph.infer(table)
    if any(values.ndim > 1 for values in parameters) or not -stored.ndim <= picked < stored.ndim:
        return [gather]
    axis, picked = axis % stored.ndim, picked % stored.ndim
    nodes = [replace(gather.reading(0, table.source), outputs=(ValueId(),))]
    inputs = [nodes[0].output, *table.reads[1:]]
    for position, values in enumerate(parameters, 1):
        if axis == picked and values.size > 1:
            ranked = values.reshape([-1 if i == axis else 1 for i in range(stored.ndim)])
            nodes.append(
                replace(gather.reading(0, graph.add_constant(ranked)), outputs=(ValueId(),))
            )
            inputs[position] = nodes[-1].output
    # The indices' rank is not known yet, so a later axis counts from the end.
    attrs = {**table.attrs, "axis": axis - stored.ndim if axis > picked else axis}
    return [*nodes, replace(table, inputs=tuple(inputs), outputs=gather.outputs, attrs=attrs)]


def make_integer_products(graph: Graph) -> None:
    """A product reads its factors as stored, though a run computes how they are dequantized."""
    writers = graph.writers()
    for index, node in enumerate(graph.nodes):
        if node.op not in INTEGER_PRODUCTS:
            continue
        x, w = (writers.get(node.input(position)) for position in (0, 1))
        if not (x and w and _dequantizes_by_axis(x) and _dequantizes_by_axis(w)):
            continue
        stored, scales, zero_points = zip(x.reads, w.reads, strict=True)
        if not graph.constants.keys() >= {*scales, *zero_points}:
            inputs = (*stored, node.optional(BIAS), *zero_points, *scales)
            attrs = {**node.attrs, "axes": (x.attrs["axis"], w.attrs["axis"]), "to": F32}
            op = INTEGER_PRODUCTS[node.op]
            graph.nodes[index] = replace(node, op=op, inputs=inputs, attrs=attrs)
    graph.keep(graph.nodes)


def absorb_casts(graph: Graph) -> None:
    """An integer product converts its own sums, and reads zero points that are s32 already."""
    readers = graph.readers()
    wide = {n.outputs[2]: n.outputs[3] for n in graph.nodes if n.op is DYNAMIC_QUANTIZE}
    replacements: dict[Node, list[Node]] = {}
    for node in graph.nodes:
        if node.op not in INTEGER_PRODUCTS.values():
            continue
        product = node
        for position in ZERO_POINTS:
            if (given := node.inputs[position]) and given in wide:
                product = product.reading(position, wide[given])
        match readers[node.output]:
            case [Node() as cast] if cast.op is CAST and cast.attrs["to"] == F32:
                attrs = {**node.attrs, "to": F32}
                product = replace(product, outputs=cast.outputs, attrs=attrs)
                replacements[cast] = []
        replacements[node] = [product]
    graph.keep(part for node in graph.nodes for part in replacements.get(node, [node]))
