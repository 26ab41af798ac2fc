"""Joins pointwise nodes to the primitives that feed them. It sees the graph, and never an engine.

A quantization inside a fused node loses its rounding, which only ever added error. Its clamp
stays, because a quantizer lets it stand for a ReLU.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from decimal import Decimal
from typing import Any

import numpy as np

from pyonednn.onnx import glue
from pyonednn.onnx.graph import (
    F32,
    PRIMITIVES,
    PRODUCTS,
    Array,
    Combine,
    EpilogueStep,
    Graph,
    Node,
    Quantization,
    ValueId,
)
from pyonednn.onnx.quantization import per_tensor_dequantizer
from pyonednn.values.post_ops import MAX_POST_OPS, Eltwise

_GATED = {"logistic": "swish", "hardsigmoid": "hardswish"}
# Each step with a constant operand, as a factor and a shift.
_MODERATE = 2.0**40
_AFFINE: dict[str, Callable[[Array], tuple[Any, Any]]] = {
    "add": lambda c: (1, c),
    "sub": lambda c: (1, -c),
    "mul": lambda c: (c, 0),
    "div": lambda c: (1 / c, 0),
}


def fuse(graph: Graph) -> None:
    _absorb_padding(graph)
    _absorb_dequantizers(graph)
    _join_gates(graph)
    _grow_epilogues(graph)
    graph.keep([_without_idle_clamps(_with_affine_folded(graph, node)) for node in graph.nodes])


def _absorb_padding(graph: Graph) -> None:
    """A convolution pads with the real value 0 at no cost."""
    writers = graph.writers()
    for index, conv in enumerate(graph.nodes):
        pad = writers.get(conv.source) if conv.op == "Conv" else None
        if not pad or pad.op != "Pad" or pad.attrs.get("mode", "constant") != "constant":
            continue
        if not all(value in graph.constants for value in pad.reads[1:]):
            continue
        fill, axes = (graph.constants[v] if v else None for v in map(pad.optional, (2, 3)))
        shape, how = graph.types[conv.source].shape, conv.dequantize.get(0)
        widths = np.array(glue.pad_widths(len(shape), graph.constants[pad.input(1)], axes))
        is_zero = (0 if fill is None else fill.item()) == (how.zero_points[0] if how else 0)
        if is_zero and widths.min() >= 0 and not widths[:2].any():
            window = conv.attrs["window"]
            slides = window.over(shape, graph.types[conv.input(1)].shape[2:])
            widths = widths[2:] + [(slide.pad_left, slide.declared_right) for slide in slides]
            window = replace(window, pads=widths.T.reshape(-1).tolist(), auto_pad="NOTSET")
            conv = replace(conv, attrs={**conv.attrs, "window": window})
            graph.nodes[index] = conv.reading(0, pad.source)


def _absorb_dequantizers(graph: Graph) -> None:
    writers = graph.writers()
    for index, node in enumerate(graph.nodes):
        if node.op in ("Map", "Binary", "Pool"):
            for position, value in enumerate(node.inputs):
                if earlier := per_tensor_dequantizer(writers, value):
                    node = node.reading(position, earlier.source, earlier.dequantize[0])
            graph.nodes[index] = node
    graph.keep(graph.nodes)


def _join_gates(graph: Graph) -> None:
    """`x * sigmoid(x)` becomes a swish, and likewise for the hard ones."""
    writers, readers = graph.writers(), graph.readers()
    for index, node in enumerate(graph.nodes):
        if node.op == "Binary" and node.attrs["algorithm"] == "mul":
            is_rounded = all(reader and reader.only_quantizes for reader in readers[node.output])
            if len(node.dequantize) == 2 and not is_rounded:
                continue  # No new rounding would make up for the gate's.
            graph.nodes[index] = _as_swish(writers, node, 0) or _as_swish(writers, node, 1) or node
    graph.keep(graph.nodes)


def _as_swish(writers: dict[ValueId, Node], product: Node, side: int) -> Node | None:
    x, x_how = product.input(side), product.dequantize.get(side)
    gate, gate_how = writers.get(product.input(1 - side)), product.dequantize.get(1 - side)
    if gate and gate_how:
        is_inverse = gate.only_quantizes and gate.quantize == gate_how
        gate = writers.get(gate.source) if is_inverse else None
    if not gate or gate.op != "Map" or (gate.source, gate.dequantize.get(0)) != (x, x_how):
        return None
    match gate.epilogue:
        case [Eltwise(algorithm, alpha, beta) as function] if algorithm in _GATED:
            if gate_how and not (x_how and _never_clamps(function, x_how, gate_how)):
                return None
            swish = Eltwise(_GATED[algorithm], 1 if algorithm == "logistic" else alpha, beta)
            origins = gate.origins + product.origins
            return replace(gate, outputs=product.outputs, origins=origins, epilogue=(swish,))
    return None


def _never_clamps(gate: Eltwise, x: Quantization, y: Quantization) -> bool:
    """Whether `y` has room for the gate of every value that `x` can hold."""
    if not (_has_limits(x) and _has_limits(y)):
        return False
    if gate.algorithm == "logistic":  # Decimal's exp, unlike the C library's, is the same anywhere.
        ends = [float(1 / (1 + Decimal(min(-end, 99)).exp())) for end in x.limits]
    else:
        ends = [min(max(end * gate.alpha + gate.beta, 0), 1) for end in x.limits]
    (low, high), half_step = y.limits, y.scales[0] / 2
    return low - half_step < min(ends) and max(ends) < high + half_step


def _has_limits(how: Quantization) -> bool:
    return how.is_per_tensor and how.dtype is not None and 0 < how.scales[0] < 2**100


def _grow_epilogues(graph: Graph) -> None:
    """A fused node runs where its last part did, since only there are all its operands ready."""
    readers = graph.readers()
    fused: dict[Node, Node | None] = {}
    for head in graph.nodes:
        if head in fused or head.op not in PRIMITIVES or head.only_quantizes:
            continue
        node, parts, lost_rounding = head, [head], False
        while len(readers[node.output]) == 1:
            reader = readers[node.output][0]
            if reader is None or reader in fused or not (joined := _joined(graph, node, reader)):
                break
            lost_rounding |= node.quantize is not None
            node = joined
            parts.append(reader)
            # Only a new rounding makes up for a lost one, and a sum needs an output of bytes.
            if node.quantize or not (lost_rounding or _has_sum(node)):
                fused.update(dict.fromkeys(parts))
                fused[reader] = node
    graph.keep(filter(None, (fused.get(node, node) for node in graph.nodes)))


def _has_sum(node: Node) -> bool:
    return any(isinstance(step, Combine) and step.quantization for step in node.epilogue)


def _joined(graph: Graph, node: Node, reader: Node) -> Node | None:
    """`node`, with the only reader of its output in its epilogue."""
    value, shape = node.output, graph.types[node.output].shape
    if reader.op not in ("Map", "Binary") or value not in reader.inputs:
        return None
    side = reader.inputs.index(value)
    if node.quantize != reader.dequantize.get(side) or graph.types[reader.output].shape != shape:
        return None
    if reader.quantize and not reader.quantize.is_per_tensor:
        return None

    steps = list(node.epilogue)
    if node.quantize and _has_limits(node.quantize):
        steps.append(Eltwise("clip", *node.quantize.limits))
    elif graph.types[value].dtype != F32:
        return None
    if reader.op == "Binary":
        step = Combine(
            reader.attrs["algorithm"], reader.input(1 - side), reader.dequantize.get(1 - side)
        )
        if side == 1 and step.algorithm not in ("add", "mul"):
            return None
        if step.quantization and not _can_sum(graph, node, step):
            return None
        steps.append(step)
    steps += reader.epilogue
    if len(steps) > MAX_POST_OPS:
        return None
    return replace(
        node,
        outputs=reader.outputs,
        origins=node.origins + reader.origins,
        epilogue=tuple(steps),
        quantize=reader.quantize,
    )


def _can_sum(graph: Graph, node: Node, step: Combine) -> bool:
    shape, dtype = graph.types[step.operand]
    is_int8_product = node.op in PRODUCTS and bool(node.dequantize)
    fits = shape == graph.types[node.output].shape and dtype.itemsize == 1
    return step.algorithm == "add" and is_int8_product and fits and not _has_sum(node)


def _is_moderate(factors: Array) -> bool:
    """Whether a scale can take them on, far from where f32 overflows or loses digits."""
    magnitudes = np.abs(factors[factors != 0])
    return bool(((magnitudes > 1 / _MODERATE) & (magnitudes < _MODERATE)).all())


def _with_affine_folded(graph: Graph, node: Node) -> Node:
    """Folds a batch normalization, or its like, into a convolution's scales and bias.

    The weights stay as they are, so this serves int8 too, and all plans can share them.
    """
    if (
        node.op != "Conv"
        or not node.epilogue
        or (node.inputs[2] and node.inputs[2] not in graph.constants)
    ):
        return node
    shape = graph.types[node.output].shape
    per_channel = (1, shape[1], *[1] * len(shape[2:]))
    factors = np.ones(shape[1])
    bias = graph.constants[node.inputs[2]].astype(float) if node.inputs[2] else 0 * factors
    folded = 0
    for step in node.epilogue:
        if not isinstance(step, Combine) or step.quantization or step.algorithm not in _AFFINE:
            break
        values = graph.constants.get(step.operand)
        if values is None or np.broadcast_shapes(values.shape, per_channel) != per_channel:
            break
        with np.errstate(divide="ignore", invalid="ignore"):
            factor, shift = _AFFINE[step.algorithm](values.reshape(-1).astype(float))
            new_factors, new_bias = factors * factor, bias * factor + shift
        if not (_is_moderate(new_factors) and (np.abs(new_bias) < _MODERATE).all()):
            break
        factors, bias = new_factors, new_bias
        folded += 1
    if not folded:
        return node
    how = node.dequantize.get(1, Quantization((1.0,), (0,), 0, None))
    with node.blamed():
        if (factors != 1).any():
            how = replace(how, scales=tuple((factors * how.scales).astype(F32).tolist()))
        node = node.reading(1, node.input(1), how).reading(2, graph.add_constant(bias.astype(F32)))
    return replace(node, epilogue=node.epilogue[folded:])


def _without_idle_clamps(node: Node) -> Node:
    """Merges neighbouring clamps, and drops a last one that the store's own makes needless."""
    steps = list(_merged_clamps(node.epilogue))
    if steps and node.quantize and _has_limits(node.quantize) and (bounds := _bounds(steps[-1])):
        # With this margin, a bound is stored as the limit is, however its quotient rounds.
        (low, high), margin = node.quantize.limits, node.quantize.scales[0] / 4
        if bounds[0] <= low + margin and bounds[1] >= high - margin:
            steps.pop()
    return replace(node, epilogue=tuple(steps))


def _merged_clamps(steps: tuple[EpilogueStep, ...]) -> Iterator[EpilogueStep]:
    held: EpilogueStep | None = None
    for step in steps:
        if held and (first := _bounds(held)) and (second := _bounds(step)):
            held = Eltwise("clip", *(min(max(end, second[0]), second[1]) for end in first))
            continue
        if held:
            yield held
        held = step
    if held:
        yield held


def _bounds(step: EpilogueStep) -> tuple[float, float] | None:
    match step:
        case Eltwise("relu", 0):
            return 0, math.inf
        case Eltwise("clip", low, high):
            return low, high
    return None
