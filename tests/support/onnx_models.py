"""Builds small ONNX models, quantizes them, and runs them as written in ONNX Runtime."""

import functools
import math
import os
import tempfile
from pathlib import Path
from typing import NamedTuple

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from onnxruntime import quantization

from pyonednn import Engine
from pyonednn.onnx.graph import TensorType
from pyonednn.onnx.passes import fuse, import_model, simplify, specialize
from pyonednn.onnx.run.calls import apply_eltwise


class Net:
    """`net.Relu(x)` adds a node and returns its output's name. Other arguments become constants."""

    def __init__(self, shape, dtype=np.float32, opset=17, seed=0):
        self.rng = np.random.default_rng(seed)
        self.opset, self.nodes, self.constants, self.inputs = opset, [], [], []
        self.x = self.input("x", shape, dtype)

    def input(self, name, shape, dtype=np.float32):
        code = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.inputs.append(helper.make_tensor_value_info(name, code, shape))
        return name

    def __getattr__(self, operator):
        def add(*inputs, outputs=1, **attributes):
            name = f"{operator.lower()}{len(self.nodes)}"
            results = [name] if outputs == 1 else [f"{name}.{i}" for i in range(outputs)]
            inputs = [x if isinstance(x, str) else self.constant(x) for x in inputs]
            self.nodes.append(helper.make_node(operator, inputs, results, name, **attributes))
            return name if outputs == 1 else results

        return add

    def constant(self, values):
        array = np.asarray(values)
        array = array.astype(np.float32) if array.dtype == float else array
        self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def weights(self, *shape):
        return self.rng.normal(0, math.sqrt(2 / math.prod(shape[1:])), shape)

    def conv(self, x, inputs, outputs, kernel=1, stride=1, group=1):
        w = self.weights(outputs, inputs // group, kernel, kernel)
        geometry = {"strides": [stride] * 2, "pads": [kernel // 2] * 4, "group": group}
        return self.Conv(x, w, self.rng.normal(0, 0.3, outputs), **geometry)

    def normalize(self, x, channels):
        scale, variance = self.rng.uniform(0.5, 1.5, (2, channels))
        shift, mean = self.rng.normal(0, 0.3, (2, channels))
        return self.BatchNormalization(x, scale, shift, mean, variance)

    def dense(self, x, inputs, outputs):
        return self.Gemm(x, self.weights(outputs, inputs), self.rng.normal(0, 1, outputs), transB=1)

    def requantize(self, x, scale, zero_point):
        return self.DequantizeLinear(self.QuantizeLinear(x, scale, zero_point), scale, zero_point)

    def model(self, *outputs, dtype=np.float32):
        code = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        infos = [helper.make_tensor_value_info(name, code, None) for name in outputs]
        graph = helper.make_graph(self.nodes, "net", self.inputs, infos, self.constants)
        domains = {"": self.opset} | {node.domain: 1 for node in self.nodes if node.domain}
        opsets = [helper.make_opsetid(*entry) for entry in domains.items()]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)


class Form(NamedTuple):
    """One of the ways in which `quantize_static` writes a model."""

    format: str = "QDQ"
    activations: str = "QUInt8"
    weights: str = "QInt8"
    per_channel: bool = True

    def __str__(self):
        return "-".join([*self[:3], "channel" if self.per_channel else "tensor"])


# It refuses s8 activations with u8 weights.
FORMS = [
    Form(format, *types, per_channel)
    for format in ("QDQ", "QOperator")
    for types in (("QUInt8", "QInt8"), ("QInt8", "QInt8"), ("QUInt8", "QUInt8"))
    for per_channel in (True, False)
]


def quantized(model, images, form, **extra_options):
    class Calibration(quantization.CalibrationDataReader):
        feeds = iter([images if isinstance(images, dict) else {"x": images}])

        def get_next(self):
            return next(self.feeds, None)

    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "f32.onnx"), Path(folder, "int8.onnx")
        onnx.save(model, source)
        quantization.quantize_static(
            source,
            target,
            Calibration(),
            quant_format=quantization.QuantFormat[form.format],
            activation_type=quantization.QuantType[form.activations],
            weight_type=quantization.QuantType[form.weights],
            per_channel=form.per_channel,
            extra_options=extra_options,
        )
        return onnx.load(target)


def dynamically_quantized(model, weights="QInt8", per_channel=False):
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "f32.onnx"), Path(folder, "int8.onnx")
        onnx.save(model, source)
        weight_type = quantization.QuantType[weights]
        quantization.quantize_dynamic(
            source, target, per_channel=per_channel, weight_type=weight_type
        )
        return onnx.load(target)


def as_written(model, **feeds):
    """ONNX Runtime's outputs with no optimization. Without VNNI, its u8 x s8 kernels saturate."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)


def agreeing(session, model, atol=1e-5, **feeds):
    """The session's outputs, checked against those of the model as written."""
    results = session.run(None, feeds)
    for got, expected in zip(results, as_written(model, **feeds), strict=True):
        np.testing.assert_allclose(got, expected, 1e-5, atol, strict=True)
    return results


def parsed(text, opset=18):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : {opset}]> {text}')


def plans(session):
    return session._loaded.runner.plans()


def images(*shape, seed=0):
    return np.random.default_rng(seed).normal(0, 1, shape).astype(np.float32)


def relative_error(got, expected):
    assert got.shape == expected.shape
    return np.linalg.norm(got - expected) / np.linalg.norm(expected)


def steps(session, **feeds):
    """Each step's operator and the name of its implementation, without the ISA."""
    return [(s.operator, s.implementation.split(":")[0]) for s in session.profile(feeds)]


def operators(session, **feeds):
    return [operator for operator, _ in steps(session, **feeds)]


def fused_nodes(model, **feeds):
    """The nodes that a plan for these feeds is made from."""
    graph, _ = import_model(model)
    simplify(graph)
    for name, value in graph.inputs.items():
        graph.types[value] = TensorType(feeds[name].shape, feeds[name].dtype)
    specialize(graph)
    fuse_on_host(graph)
    return graph.nodes


def fuse_on_host(graph):
    fuse(graph, functools.partial(apply_eltwise, Engine()))
