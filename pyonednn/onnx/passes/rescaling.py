"""Shortens the epilogue of a convolution from bytes to bytes to a single multiplication.

The bias joins the integer sum, as it does in QLinearConv, and the three scales become one.
"""

import math
from dataclasses import replace

import numpy as np

from pyonednn.base.parsing import S32_MAX
from pyonednn.onnx.graph import F32, S32, Graph, Node, Quantization, Rescaling
from pyonednn.onnx.operators.products import CONV, CONV_TRANSPOSE
from pyonednn.values.post_ops import Eltwise, Rescale

_LARGEST_PRODUCT = 255 * 255
_BIAS_TOLERANCE = 1 / 64  # of the output's step


def rescale(graph: Graph) -> None:
    graph.keep([_rescaled(graph, node) or node for node in graph.nodes])


def _rescaled(graph: Graph, node: Node) -> Node | None:
    """Only a clamp may follow: an operand's shape decides whether its step joins the node."""
    if node.op not in (CONV, CONV_TRANSPOSE) or len(node.dequantize) < 2:
        return None
    if not (node.quantize and node.quantize.has_limits):
        return None
    step = node.quantize.scales[0]
    match node.epilogue:
        case [] | [Eltwise("relu", 0)]:
            epilogue = node.epilogue
        case [Eltwise("clip", low, high)]:
            with np.errstate(over="ignore"):
                epilogue = (Eltwise("clip", *np.array([low / step, high / step], F32).tolist()),)
        case _:
            return None
    if not (rescaling := _rescaling(graph, node, step)):
        return None
    return replace(
        node,
        inputs=(*node.inputs[:2], None),
        dequantize={position: _unscaled(how) for position, how in node.dequantize.items()},
        rescaling=rescaling,
        epilogue=epilogue,
        quantize=_unscaled(node.quantize),
    )


def _rescaling(graph: Graph, node: Node, step: float) -> Rescaling | None:
    """None unless the sum cannot wrap, and the bias is all but a whole number of its units."""
    weights, bias = graph.shape(node.input(1)), node.inputs[2]
    if (bias and bias not in graph.constants) or not all(isinstance(n, int) for n in weights):
        return None
    channels = int(graph.shape(node.output)[1])
    units = np.multiply(node.dequantize[0].scales[0], node.dequantize[1].scales)
    if not channels or len(units) not in (1, channels):
        return None
    real = graph.constants[bias].astype(float) if bias else np.zeros(channels)
    room = S32_MAX - math.prod(weights) // channels * _LARGEST_PRODUCT
    with np.errstate(all="ignore"):
        offsets, scales = np.rint(real / units), np.broadcast_to(units / step, channels)
        is_near = np.abs(offsets * units - real) <= _BIAS_TOLERANCE * step
    if not (is_near & (np.abs(offsets) <= room) & (np.abs(scales) <= Rescale.MOST_SCALE)).all():
        return None
    return Rescaling(scales.astype(F32), offsets.astype(S32))


def _unscaled(how: Quantization) -> Quantization:
    return replace(how, scales=(1.0,))
