"""The passes that keep tensors quantized. None of them drops a rounding or a clamp."""

from dataclasses import replace
from typing import Any

import numpy as np

from pyonednn.onnx import glue
from pyonednn.onnx.graph import F32, PRODUCTS, S8, U8, Array, Graph, Node, Quantization, ValueId


def make_maps(graph: Graph) -> None:
    """Turns each quantize and dequantize node that the primitives can take into a Map."""
    for index, node in enumerate(graph.nodes):
        if node.op not in ("QuantizeLinear", "DequantizeLinear"):
            continue
        with node.blamed():
            if how := _quantization(graph, node):
                role: dict[str, Any] = (
                    {"quantize": how} if node.op == "QuantizeLinear" else {"dequantize": {0: how}}
                )
                graph.nodes[index] = Node("Map", (node.source,), node.outputs, node.origins, **role)


def _quantization(graph: Graph, node: Node) -> Quantization | None:
    if not all(value in graph.constants for value in node.reads[1:]):
        return None
    scale = graph.constants[node.input(1)]
    zero_point = graph.constants[node.reads[2]] if len(node.reads) > 2 else None
    attrs = {name: value for name, value in node.attrs.items() if value and name != "saturate"}
    attrs.pop("axis", None)
    dtype = None if zero_point is None else zero_point.dtype
    if node.op == "QuantizeLinear":
        dtype = glue.quantized_type(zero_point, attrs.pop("output_dtype", 0))
    elif dtype is None and node.source in graph.constants:
        dtype = graph.constants[node.source].dtype
    zero_point = np.zeros(1, int) if zero_point is None else zero_point
    if (
        attrs
        or scale.dtype != F32
        or not (dtype is None or dtype in (S8, U8))
        or any(a.size == 0 or (a.size > 1 and a.ndim > 1) for a in (scale, zero_point))
        or not np.isfinite(scale).all()
        or (node.op == "QuantizeLinear" and not np.isfinite(1 / scale).all())
    ):
        return None
    scales, zero_points = _distinct(scale), _distinct(zero_point)
    axis = node.attrs.get("axis", 1) if len(scales) + len(zero_points) > 2 else 0
    return Quantization(scales, zero_points, int(axis), dtype)


def _distinct(values: Array) -> tuple[Any, ...]:
    """One value where all are equal, which costs a kernel less."""
    flat = values.reshape(-1)
    return tuple((flat[:1] if (flat == flat[0]).all() else flat).tolist())


def per_tensor_dequantizer(writers: dict[ValueId, Node], value: ValueId | None) -> Node | None:
    """The node that writes `value`, if it only dequantizes, with one scale and zero point."""
    writer = writers.get(value) if value else None
    is_one = writer and writer.only_dequantizes and writer.dequantize[0].is_per_tensor
    return writer if is_one else None


def quantize_before_concats(graph: Graph) -> None:
    """Quantizes a concat's parts instead of the whole, so that each may join its producer."""
    writers, readers = graph.writers(), graph.readers()
    nodes = []
    for node in graph.nodes:
        concat = writers.get(node.source) if node.only_quantizes else None
        if concat and concat.op == "Concat" and len(readers[concat.output]) == 1:
            assert node.quantize
            if node.quantize.is_per_tensor:
                parts = [replace(node, inputs=(x,), outputs=(ValueId(),)) for x in concat.reads]
                inputs = tuple(part.output for part in parts)
                nodes += [*parts, replace(concat, inputs=inputs, outputs=node.outputs)]
                continue
        nodes.append(node)
    graph.keep(nodes)


def _selects(node: Node) -> bool:
    """Whether it only picks elements of its first input, at most by their order."""
    if node.op == "Resize":
        return bool(node.attrs["sampling"].selects)
    return node.op in (*glue.VIEWS, "Gather") or node.attrs.get("algorithm") == "max"


def dequantize_late(graph: Graph) -> None:
    """Moves dequantization past the nodes that select, and cancels it against its inverse."""
    writers: dict[ValueId, Node] = {}
    same: dict[ValueId, ValueId] = {}
    nodes = []
    for node in graph.nodes:
        node = node.renamed(same)
        made = [node]
        if node.inputs and (earlier := per_tensor_dequantizer(writers, node.inputs[0])):
            how = earlier.dequantize[0]
            if node.only_quantizes and node.quantize == how:
                same[node.output] = earlier.source
                continue
            if how.scales[0] > 0 and (selecting := _on_stored(graph, node, how)):
                stored = tuple(ValueId() for _ in node.outputs)
                made = [replace(selecting.reading(0, earlier.source), outputs=stored)]
                pairs = zip(stored, node.outputs, strict=True)
                made += [replace(earlier, inputs=(x,), outputs=(y,)) for x, y in pairs]
        nodes += made
        writers.update({value: node for node in made for value in node.outputs})
    graph.outputs = {name: same.get(value, value) for name, value in graph.outputs.items()}
    graph.keep(nodes)


def _on_stored(graph: Graph, node: Node, how: Quantization) -> Node | None:
    """A node that does to the stored integers what this one does to the real values."""
    if node.op != "Pad" or how.dtype is None:
        return node if _selects(node) else None
    fill = node.optional(2)
    if fill and (fill not in graph.constants or graph.constants[fill].any()):
        return None
    return node.reading(2, graph.add_constant(np.array(how.zero_points[0], how.dtype)))


def make_unsigned(graph: Graph) -> None:
    """Stores s8 activations as u8, with 128 added to their zero points.

    The CPU multiplies u8 by s8, and the usual zero point after a ReLU, -128, becomes a free 0.
    """
    # The values that select or concatenate each other must change together.
    families: dict[ValueId, set[ValueId]] = {}
    fixed = {*graph.inputs.values(), *graph.outputs.values(), *graph.constants}
    for node in graph.nodes:
        if node.op == "Concat" or _selects(node):
            kin = [*(node.reads if node.op == "Concat" else node.reads[:1]), *node.outputs]
            family = set().union(*(families.get(value, {value}) for value in kin))
            families.update(dict.fromkeys(family, family))
            fixed.update(set(node.reads) - family)
            continue
        if not (node.only_quantizes and _is_signed(node.quantize)):
            fixed.update(node.outputs)
        if node.op != "Shape" and not (node.only_dequantizes and _is_signed(node.dequantize[0])):
            fixed.update(node.reads)

    for index, node in enumerate(graph.nodes):
        if node.quantize and fixed.isdisjoint(families.get(node.output, node.outputs)):
            graph.nodes[index] = replace(node, quantize=_unsigned(node.quantize))
        elif node.dequantize and fixed.isdisjoint(families.get(node.source, node.reads)):
            graph.nodes[index] = replace(node, dequantize={0: _unsigned(node.dequantize[0])})


def _is_signed(how: Quantization | None) -> bool:
    return how is not None and how.dtype == S8


def _unsigned(how: Quantization) -> Quantization:
    return replace(how, zero_points=tuple(z + 128 for z in how.zero_points), dtype=U8)


def make_products_int8(graph: Graph) -> None:
    """A product reads both factors as stored, if no scale or zero point varies along its sum."""
    writers = graph.writers()
    for index, node in enumerate(graph.nodes):
        if node.op not in PRODUCTS:
            continue
        with node.blamed():
            x, w = (writers.get(node.input(position)) for position in (0, 1))
        if not (x and w and x.only_dequantizes and w.only_dequantizes):
            continue
        output_axes = [0] if node.op == "Conv" or node.attrs.get("transposed") else [-1]
        if w.source in graph.constants:
            rank = graph.constants[w.source].ndim
            output_axes += [output_axes[0] + rank, output_axes[0] - rank]
            output_axes = output_axes if rank > 1 else []  # A vector's only axis is the sum's.
        # Matmul takes a scale for each row, but only one zero point.
        row_axes = [-2] if node.op == "MatMul" and len(x.dequantize[0].zero_points) == 1 else []
        if all(
            how.is_per_tensor or how.axis in axes
            for how, axes in ((x.dequantize[0], row_axes), (w.dequantize[0], output_axes))
        ):
            node = node.reading(0, x.source, x.dequantize[0])
            graph.nodes[index] = node.reading(1, w.source, w.dequantize[0])
    graph.keep(graph.nodes)


def dequantize_constants(graph: Graph) -> None:
    """Hands the constants that no int8 product took back to constant folding."""
    for index, node in enumerate(graph.nodes):
        if node.only_dequantizes and node.source in graph.constants:
            how = node.dequantize[0]
            scales = graph.add_constant(np.array(how.scales, F32))
            zero_points = graph.add_constant(np.array(how.zero_points, how.dtype))
            inputs, attrs = (node.source, scales, zero_points), {"axis": how.axis}
            graph.nodes[index] = Node("DequantizeLinear", inputs, node.outputs, node.origins, attrs)
