"""Makes as few primitives as it can of a specialized graph. It never sees an engine."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from pyonednn.base.sizes import same
from pyonednn.onnx.graph import (
    F32,
    Array,
    EpilogueStep,
    Graph,
    Node,
    OperandStep,
    Quantization,
    ValueId,
)
from pyonednn.onnx.operators.copies import PAD, pad_widths
from pyonednn.onnx.operators.pointwise import BINARY, MAP
from pyonednn.onnx.operators.products import CONV, CONV_TRANSPOSE
from pyonednn.onnx.operators.views import RESHAPE
from pyonednn.onnx.passes.epilogues import grow_epilogues
from pyonednn.onnx.passes.quantization import per_tensor_dequantizer
from pyonednn.onnx.passes.recognition import recognize
from pyonednn.onnx.passes.rescaling import rescale
from pyonednn.onnx.passes.sharing import share_repeated_nodes
from pyonednn.onnx.passes.tables import ApplyEltwise, absorb_tables, make_tables
from pyonednn.onnx.passes.upsampling import map_before_repeating
from pyonednn.values.post_ops import Eltwise

_GATED = {"logistic": "swish", "hardsigmoid": "hardswish"}
_MODERATE = 2.0**40
# Each step with a constant operand, as a factor and a shift.
_AFFINE: dict[str, Callable[[Array], tuple[Any, Any]]] = {
    "add": lambda c: (1, c),
    "sub": lambda c: (1, -c),
    "mul": lambda c: (c, 0),
    "div": lambda c: (1 / c, 0),
}


def fuse(graph: Graph, apply: ApplyEltwise, *, as_written: bool = False) -> None:
    """With `as_written`, each quantization stays a node of its own, which divides and rounds."""
    recognize(graph, as_written)
    _absorb_padding(graph)
    _absorb_dequantizers(graph)
    if not as_written:
        make_tables(graph, apply)
    _join_gates(graph)
    grow_epilogues(graph, exact=as_written)
    graph.keep([_without_idle_clamps(_with_affine_folded(graph, node)) for node in graph.nodes])
    rescale(graph)
    # Whether a node changes nothing depends on sizes, so it goes only once all bits are decided.
    if _drop_idle_nodes(graph):
        grow_epilogues(graph, exact=True)
    map_before_repeating(graph)
    absorb_tables(graph)
    share_repeated_nodes(graph)


def _drop_idle_nodes(graph: Graph) -> bool:
    """Exporters leave nodes that matter only to other shapes. Tells if there were any."""
    aliases: dict[ValueId, ValueId] = {}
    reshaped: dict[ValueId, ValueId] = {}
    nodes = []
    for node in graph.nodes:
        node = node.renamed(aliases)
        if node.op is RESHAPE and node.source in reshaped:  # The first of two may need a copy.
            attrs = {"shape": graph.shape(node.output), "allowzero": 1}
            node = replace(node.reading(0, reshaped[node.source]), attrs=attrs)
        if node.op is RESHAPE:
            reshaped[node.output] = node.source
        if _changes_nothing(graph, node):
            aliases[node.output] = node.source
        else:
            nodes.append(node)
    graph.keep(nodes, aliases)
    return bool(aliases)


def _changes_nothing(graph: Graph, node: Node) -> bool:
    if node.op is PAD:
        return all(same(width, 0) for width in node.attrs["pads"])
    if not (node.op.reshapes or (node.op.broadcasts and node.inputs)):
        return False
    before, after = graph.shape(node.source), graph.shape(node.output)
    return len(before) == len(after) and all(map(same, before, after))


def _absorb_padding(graph: Graph) -> None:
    """A convolution pads with the real value 0 at no cost."""
    writers = graph.writers()
    for index, conv in enumerate(graph.nodes):
        pad = writers.get(conv.source) if conv.op is CONV else None
        if not pad or pad.op is not PAD or pad.attrs["mode"] != "constant" or pad.sizes:
            continue
        fill, how = pad.inputs[1], conv.dequantize.get(0)
        if fill and fill not in graph.constants:
            continue
        if (graph.constants[fill].item() if fill else 0) != (how.zero_points[0] if how else 0):
            continue
        shape, window = graph.shape(conv.source), conv.attrs["window"]
        widths = np.array(pad_widths(len(shape), **pad.attrs))
        slides = window.over(shape, graph.shape(conv.input(1))[2:])
        own = [(slide.pad_left, slide.declared_right) for slide in slides]
        is_static = all(isinstance(width, int) for pair in own for width in pair)
        if is_static and widths.min() >= 0 and not widths[:2].any():
            window = replace(window, pads=(widths[2:] + own).T.ravel().tolist(), auto_pad="NOTSET")
            conv = replace(conv, attrs={**conv.attrs, "window": window})
            graph.nodes[index] = conv.reading(0, pad.source)


def _absorb_dequantizers(graph: Graph) -> None:
    writers = graph.writers()
    for index, node in enumerate(graph.nodes):
        if node.op.primitive and node.op.dequantizes and not node.op.is_product:
            for position, value in enumerate(node.inputs):
                if earlier := per_tensor_dequantizer(writers, value):
                    node = node.reading(position, earlier.source, earlier.dequantize[0])
            graph.nodes[index] = node
    graph.keep(graph.nodes)


def _join_gates(graph: Graph) -> None:
    """`x * sigmoid(x)` becomes a swish, and likewise for the hard ones."""
    writers = graph.writers()
    for index, node in enumerate(graph.nodes):
        if node.op is BINARY and node.attrs["algorithm"] == "mul":
            graph.nodes[index] = _as_swish(writers, node, 0) or _as_swish(writers, node, 1) or node
    graph.keep(graph.nodes)


def _as_swish(writers: dict[ValueId, Node], product: Node, side: int) -> Node | None:
    x, x_how = product.input(side), product.dequantize.get(side)
    gate = None if 1 - side in product.dequantize else writers.get(product.input(1 - side))
    if not gate or gate.op is not MAP or (gate.source, gate.dequantize.get(0)) != (x, x_how):
        return None
    match gate.epilogue:
        case [Eltwise(algorithm, alpha, beta)] if algorithm in _GATED:
            swish = Eltwise(_GATED[algorithm], 1 if algorithm == "logistic" else alpha, beta)
            origins = gate.origins + product.origins
            return replace(gate, outputs=product.outputs, origins=origins, epilogue=(swish,))
    return None


def _is_moderate(factors: Array) -> bool:
    """Whether a scale can take them on, far from where f32 overflows or loses digits."""
    magnitudes = np.abs(factors[factors != 0])
    return bool(((magnitudes > 1 / _MODERATE) & (magnitudes < _MODERATE)).all())


def _with_affine_folded(graph: Graph, node: Node) -> Node:
    """Folds a batch normalization, or its like, into a convolution's scales and bias.

    The weights stay as they are, so this serves int8 too, and all plans can share them.
    """
    if node.op not in (CONV, CONV_TRANSPOSE):
        return node
    if not node.epilogue or not isinstance(node.epilogue[0], OperandStep):
        return node
    if (given_bias := node.inputs[2]) and given_bias not in graph.constants:
        return node
    shape = graph.shape(node.output)
    per_channel = (1, int(shape[1]), *[1] * len(shape[2:]))
    factors = np.ones(per_channel[1])
    bias = graph.constants[given_bias].astype(float) if given_bias else 0 * factors
    folded = 0
    for step in node.epilogue:
        if not isinstance(step, OperandStep) or step.quantization or step.algorithm not in _AFFINE:
            break
        values = graph.constants.get(step.operand)
        if values is None or np.broadcast_shapes(values.shape, per_channel) != per_channel:
            break
        with np.errstate(all="ignore"):
            factor, shift = _AFFINE[step.algorithm](values.reshape(-1).astype(float))
            new_factors, new_bias = factors * factor, bias * factor + shift
        if not (_is_moderate(new_factors) and (np.abs(new_bias) < _MODERATE).all()):
            break
        factors, bias = new_factors, new_bias
        folded += 1
    if not folded:
        return node
    how = node.dequantize.get(1, Quantization((1.0,), (0,), 0, F32))
    with node.blamed(), np.errstate(all="ignore"):
        if (factors != 1).any():
            how = replace(how, scales=tuple((factors * how.scales).astype(F32).tolist()))
        node = node.reading(1, node.input(1), how).reading(2, graph.add_constant(bias.astype(F32)))
    return replace(node, epilogue=node.epilogue[folded:])


def _without_idle_clamps(node: Node) -> Node:
    """Merges neighbouring clamps, and drops a last one that the store's own makes needless."""
    if not node.epilogue:
        return node
    steps = list(_merged_clamps(node.epilogue))
    if node.quantize and node.quantize.has_limits and (bounds := _bounds(steps[-1])):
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
