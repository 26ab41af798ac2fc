"""Writes a QDQ model as frozen TorchScript, with the same integers, scales and zero points.

The graph is put together here, since PyTorch's converters would calibrate scales of their own.
"""

import warnings
from pathlib import Path
from typing import Any

import torch
from torch.ao.nn import quantized
from torch.ao.nn.intrinsic.quantized import ConvAdd2d
from torch.nn import functional

from benchmarks.models import qdq
from benchmarks.models.inputs import INPUT, images


def convert(model: Path, engine: str, target: Path) -> None:
    torch.backends.quantized.engine = engine
    operators = qdq.read(model)
    # No other engine has a convolution that adds.
    if engine == "onednn":
        operators = qdq.fuse_adds(operators)
    # PyTorch has deprecated quantized tensors and TorchScript, and says so at each step.
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        image = images(1, seed=0)[0][INPUT]
        traced = torch.jit.trace(_network(operators).eval(), torch.from_numpy(image))
        torch.jit.save(torch.jit.freeze(traced), target)


def _network(operators: list[qdq.Operator]) -> Any:
    graph, modules = torch.fx.Graph(), {}
    values = {INPUT: graph.placeholder(INPUT)}
    for operator in operators:
        inputs = tuple(values[name] for name in operator.inputs)
        if operator.parameters:
            modules[operator.output] = _module(operator, operator.parameters)
            values[operator.output] = graph.call_module(operator.output, inputs)
        else:
            values[operator.output] = _call(graph, operator, inputs)
    graph.output(graph.call_method("dequantize", (values[operators[-1].output],)))
    return torch.fx.GraphModule(modules, graph)


def _module(operator: qdq.Operator, parameters: qdq.Parameters) -> Any:
    weights, scales, bias = map(torch.tensor, parameters)
    channels, in_channels, *kernel = weights.shape
    if operator.kind == "Gemm":
        module = quantized.Linear(in_channels, channels)
    else:
        groups, strides, pads = (operator.attributes[key] for key in ("group", "strides", "pads"))
        kind = {"Conv": quantized.Conv2d, "ConvAdd": ConvAdd2d}[operator.kind]
        module = kind(groups * in_channels, channels, kernel, strides, pads[:2], groups=groups)
    zero_points = torch.zeros(channels, dtype=torch.int64)
    weights = torch._make_per_channel_quantized_tensor(weights, scales.double(), zero_points, 0)
    module.set_weight_bias(weights, bias)
    module.scale, module.zero_point = operator.scale, operator.zero_point
    return module


def _call(graph: Any, operator: qdq.Operator, inputs: tuple[Any, ...]) -> Any:
    quantization = operator.scale, operator.zero_point
    match operator.kind:
        case "QuantizeLinear":
            x = graph.call_function(
                torch.quantize_per_tensor, (*inputs, *quantization, torch.quint8)
            )
            return graph.call_method("contiguous", (x,), {"memory_format": torch.channels_last})
        case "Add":
            return graph.call_function(torch.ops.quantized.add, (*inputs, *quantization))
        case "MaxPool":
            kernel, strides, pads = (
                operator.attributes[key] for key in ("kernel_shape", "strides", "pads")
            )
            return graph.call_function(functional.max_pool2d, (*inputs, kernel, strides, pads[:2]))
        case "GlobalAveragePool":
            # PyTorch's quantized average keeps its input's scale, where ONNX's has its own.
            return graph.call_function(functional.adaptive_avg_pool2d, (*inputs, 1))
        case "Flatten":
            return graph.call_function(torch.flatten, (*inputs, 1))
    raise ValueError(f"no PyTorch form of {operator.kind}")
