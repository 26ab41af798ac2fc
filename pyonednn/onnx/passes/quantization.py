"""The passes that keep tensors quantized. None of them drops a rounding or a clamp."""

import functools
import math
from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from pyonednn.onnx.graph import BYTES, F32, S8, S32, U8, Array, Graph, Node, Quantization, ValueId
from pyonednn.onnx.operators.copies import PAD
from pyonednn.onnx.operators.pointwise import MAP, only_dequantizes, only_quantizes
from pyonednn.onnx.operators.products import CONV, CONV_TRANSPOSE, MATMUL
from pyonednn.onnx.operators.quantization import DEQUANTIZE, QUANTIZE

# A layer multiplies by the inverse of its output's scale, which up to here overflows.
_LARGEST_WITHOUT_INVERSE = 2.0**-128


def make_maps(graph: Graph) -> None:
    """Turns each quantize and dequantize node that the primitives can take into a Map."""
    quantization = functools.cache(functools.partial(_quantization, graph))
    for index, node in enumerate(graph.nodes):
        if node.op not in (QUANTIZE, DEQUANTIZE) or node.attrs["block_size"]:
            continue
        how = quantization(node.input(1), node.input(2), node.attrs["axis"])
        if how is None:
            continue
        ends = (MAP, (node.source,), node.outputs, node.origins)
        if node.op is DEQUANTIZE:
            graph.nodes[index] = Node(*ends, dequantize={0: how})
        elif how.dtype in BYTES and min(map(abs, how.scales)) > _LARGEST_WITHOUT_INVERSE:
            graph.nodes[index] = Node(*ends, quantize=how)


def _quantization(
    graph: Graph, scale_value: ValueId, zero_value: ValueId, axis: int
) -> Quantization | None:
    scale, zero_point = graph.constants.get(scale_value), graph.constants.get(zero_value)
    if scale is None or zero_point is None or scale.dtype != F32:
        return None
    if any(a.size == 0 or (a.size > 1 and a.ndim > 1) for a in (scale, zero_point)):
        return None
    scales, zero_points, dtype = _distinct(scale), _distinct(zero_point), zero_point.dtype
    if not (dtype in BYTES or (dtype, zero_points) == (S32, (0,))):
        return None
    if not math.isfinite(sum(scales)):
        return None
    return Quantization(scales, zero_points, axis if len(scales + zero_points) > 2 else 0, dtype)


def _distinct(values: Array) -> tuple[Any, ...]:
    """One value where all are equal, which costs a kernel less."""
    flat = values.ravel().tolist()
    return (flat[0],) if flat.count(flat[0]) == len(flat) else tuple(flat)


def per_tensor_dequantizer(writers: dict[ValueId, Node], value: ValueId | None) -> Node | None:
    """The node that writes `value`, if it only dequantizes, with one scale and zero point."""
    writer = writers.get(value) if value else None
    is_one = writer and only_dequantizes(writer) and writer.dequantize[0].is_per_tensor
    return writer if is_one else None


def quantize_before_concats(graph: Graph) -> None:
    """Quantizes a concat's parts instead of the whole, so that each may join its producer."""
    writers, readers = graph.writers(), graph.readers()
    nodes = []
    for node in graph.nodes:
        concat = writers.get(node.source) if only_quantizes(node) else None
        if concat and concat.op.concatenates and len(readers[concat.output]) == 1:
            assert node.quantize
            if node.quantize.is_per_tensor:
                parts = [replace(node, inputs=(x,), outputs=(ValueId(),)) for x in concat.reads]
                inputs = tuple(part.output for part in parts)
                nodes += [*parts, replace(concat, inputs=inputs, outputs=node.outputs)]
                continue
        nodes.append(node)
    graph.keep(nodes)


def dequantize_late(graph: Graph) -> None:
    """Moves dequantization past the nodes that select, and cancels it against its inverse."""
    writers: dict[ValueId, Node] = {}
    aliases: dict[ValueId, ValueId] = {}
    nodes = []
    for node in graph.nodes:
        node = node.renamed(aliases)
        made = [node]
        if earlier := per_tensor_dequantizer(writers, node.optional(0)):
            how = earlier.dequantize[0]
            if only_quantizes(node) and node.quantize == how:
                aliases[node.output] = earlier.source
                continue
            if how.scales[0] > 0 and (selecting := _on_stored(graph, node, how)):
                stored = tuple(ValueId() for _ in node.outputs)
                made = [replace(selecting.reading(0, earlier.source), outputs=stored)]
                pairs = zip(stored, node.outputs, strict=True)
                made += [replace(earlier, inputs=(x,), outputs=(y,)) for x, y in pairs]
        nodes += made
        writers.update({value: node for node in made for value in node.outputs})
    graph.keep(nodes, aliases)


def _on_stored(graph: Graph, node: Node, how: Quantization) -> Node | None:
    """A node that does to the stored integers what this one does to the real values."""
    if node.op is not PAD:
        return node if node.op.selects else None
    fill = node.inputs[1]
    if fill and (fill not in graph.constants or graph.constants[fill].any()):
        return None
    return node.reading(1, graph.add_constant(np.array(how.zero_points[0], how.dtype)))


def make_unsigned(graph: Graph) -> None:
    """Stores s8 activations as u8, with 128 added to their zero points.

    The CPU multiplies u8 by s8, and the usual zero point after a ReLU, -128, becomes a free 0.
    """
    fixed = _values_of_fixed_type(graph)
    for index, node in enumerate(graph.nodes):
        if node.quantize and node.output not in fixed:
            graph.nodes[index] = replace(node, quantize=_unsigned(node.quantize))
        elif node.dequantize and node.source not in fixed:
            graph.nodes[index] = replace(node, dequantize={0: _unsigned(node.dequantize[0])})


def _values_of_fixed_type(graph: Graph) -> set[ValueId]:
    """All but those that are only quantized to s8, moved about, and dequantized."""
    fixed = {*graph.inputs.values(), *graph.outputs.values(), *graph.constants}
    # The values that select or concatenate each other must change together.
    kin: defaultdict[ValueId, list[ValueId]] = defaultdict(list)
    for node in graph.nodes:
        if node.op.concatenates or node.op.selects:
            moved = len(node.reads) if node.op.concatenates else 1
            for value in (*node.reads[:moved], *node.outputs):
                kin[value].append(node.output)
                kin[node.output].append(value)
            fixed.update(node.reads[moved:])
            continue
        if not (node.quantize and node.quantize.dtype == S8):
            fixed.update(node.outputs)
        if node.op.reads_contents and not (node.dequantize and node.dequantize[0].dtype == S8):
            fixed.update(node.reads)
    pending = list(fixed.intersection(kin))
    while pending:
        found = set(kin.pop(pending.pop(), ())).difference(fixed)
        fixed |= found
        pending += found
    return fixed


def _unsigned(how: Quantization) -> Quantization:
    return replace(how, zero_points=tuple(z + 128 for z in how.zero_points), dtype=U8)


def make_products_int8(graph: Graph) -> None:
    """A product reads both factors as stored, if no scale or zero point varies along its sum."""
    writers = graph.writers()
    for index, node in enumerate(graph.nodes):
        if not node.op.is_product:
            continue
        x, w = (writers.get(node.input(position)) for position in (0, 1))
        if not (x and w and only_dequantizes(x) and only_dequantizes(w)):
            continue
        output_axes = [0] if node.op is CONV or node.attrs.get("transposed") else [-1]
        if node.op is CONV_TRANSPOSE:
            output_axes = [1]
        if w.source in graph.constants:
            rank = graph.constants[w.source].ndim
            output_axes += [output_axes[0] + rank, output_axes[0] - rank]
            output_axes = output_axes if rank > 1 else []  # A vector's only axis is the sum's.
        # Matmul takes a scale for each row, but only one zero point.
        row_axes = [-2] if node.op is MATMUL and len(x.dequantize[0].zero_points) == 1 else []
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
        if only_dequantizes(node) and node.source in graph.constants:
            how = node.dequantize[0]
            scales = graph.add_constant(np.array(how.scales, F32))
            zero_points = graph.add_constant(np.array(how.zero_points, how.dtype))
            inputs, attrs = (node.source, scales, zero_points), {"axis": how.axis, "block_size": 0}
            graph.nodes[index] = Node(DEQUANTIZE, inputs, node.outputs, node.origins, attrs)
