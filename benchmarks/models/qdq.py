"""Reads one of our QDQ models as a list of quantized operators, for a library without ONNX."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper


class Parameters(NamedTuple):
    weights: NDArray[Any]
    """s8, with a zero point of 0."""
    scales: NDArray[Any]
    bias: NDArray[Any]
    """In real units."""


@dataclass(frozen=True)
class Operator:
    """An ONNX node with its dequantize and quantize steps. A ReLU is the clamp of the latter."""

    kind: str
    inputs: tuple[str, ...]
    output: str
    scale: float
    zero_point: int
    attributes: dict[str, Any]
    parameters: Parameters | None = None


def read(model: Path) -> list[Operator]:
    """In order of execution. The first is the image's QuantizeLinear."""
    graph = onnx.load(model).graph
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    producers = {node.output[0]: node for node in graph.node}

    def operator(quantize: onnx.NodeProto) -> Operator:
        source, scale, zero_point = quantize.input
        output = quantize.output[0], float(constants[scale]), int(constants[zero_point])
        if source not in producers:
            return Operator(quantize.op_type, (source,), *output, {})
        node = producers[source]
        attributes = {a.name: helper.get_attribute_value(a) for a in node.attribute}
        # Each operand comes from a DequantizeLinear of integers, a scale and a zero point.
        operands = [producers[name].input[:2] for name in node.input]
        inputs = tuple(name for name, _ in operands if name not in constants)
        parameters = None
        if stored := [constants[name] for pair in operands[len(inputs) :] for name in pair]:
            weights, scales, bias, bias_scales = stored
            parameters = Parameters(weights, scales, bias.astype(scales.dtype) * bias_scales)
        return Operator(node.op_type, inputs, *output, attributes, parameters)

    return [operator(node) for node in graph.node if node.op_type == "QuantizeLinear"]


def fuse_adds(operators: list[Operator]) -> list[Operator]:
    """Makes each Add the second input of the convolution just before it, which it must read.

    That convolution is the last to run in its block, so it may overwrite the residual.
    """
    fused: list[Operator] = []
    for operator in operators:
        if operator.kind == "Add":
            conv = fused.pop()
            (residual,) = set(operator.inputs) - {conv.output}
            operator = replace(
                operator,
                kind="ConvAdd",
                inputs=(*conv.inputs, residual),
                attributes=conv.attributes,
                parameters=conv.parameters,
            )
        fused.append(operator)
    return fused
