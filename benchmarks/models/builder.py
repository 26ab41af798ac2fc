"""Writes an ONNX graph layer by layer, as an exporter would after folding batch normalization."""

import math
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import helper, numpy_helper

from benchmarks.models.inputs import INPUT, USUAL_SIDE

# A ReLU halves the mean square of its input, and the layer before it makes up for that.
RELU_GAIN = math.sqrt(2)


class Tensor(NamedTuple):
    name: str
    channels: int


class Builder:
    """Weights are scaled so that activations stay near 1 at any depth, as training leaves them."""

    def __init__(self) -> None:
        self.image = Tensor(INPUT, 3)
        self._rng = np.random.default_rng(0)
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []

    def node(self, operator: str, x: Tensor, *others: str, **attributes: Any) -> Tensor:
        name = f"{operator.lower()}{len(self._nodes)}"
        self._nodes += [helper.make_node(operator, [x.name, *others], [name], name, **attributes)]
        return Tensor(name, x.channels)

    def constant(self, values: ArrayLike) -> str:
        name = f"constant{len(self._constants)}"
        self._constants += [numpy_helper.from_array(np.asarray(values, np.float32), name)]
        return name

    def conv(
        self,
        x: Tensor,
        channels: int,
        kernel: int,
        stride: int = 1,
        *,
        groups: int = 1,
        gain: float = RELU_GAIN,
    ) -> Tensor:
        parameters = self._parameters((channels, x.channels // groups, kernel, kernel), gain)
        geometry = {"kernel_shape": [kernel] * 2, "strides": [stride] * 2}
        y = self.node("Conv", x, *parameters, **geometry, pads=[kernel // 2] * 4, group=groups)
        return Tensor(y.name, channels)

    def dense(self, x: Tensor, channels: int, gain: float = RELU_GAIN) -> Tensor:
        y = self.node("Gemm", x, *self._parameters((channels, x.channels), gain), transB=1)
        return Tensor(y.name, channels)

    def relu(self, x: Tensor) -> Tensor:
        return self.node("Relu", x)

    def relu6(self, x: Tensor) -> Tensor:
        return self.node("Clip", x, self.constant(0), self.constant(6))

    def max_pool(self, x: Tensor, kernel: int, padding: int) -> Tensor:
        return self.node(
            "MaxPool", x, kernel_shape=[kernel] * 2, strides=[2, 2], pads=[padding] * 4
        )

    def flatten(self, x: Tensor, pixels: int = 1) -> Tensor:
        return Tensor(self.node("Flatten", x).name, x.channels * pixels)

    def model(self, name: str, logits: Tensor) -> onnx.ModelProto:
        f32 = onnx.TensorProto.FLOAT
        inputs = [helper.make_tensor_value_info(INPUT, f32, (1, 3, USUAL_SIDE, USUAL_SIDE))]
        outputs = [helper.make_tensor_value_info(logits.name, f32, (1, logits.channels))]
        graph = helper.make_graph(self._nodes, name, inputs, outputs, self._constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)

    def _parameters(self, shape: tuple[int, ...], gain: float) -> tuple[str, str]:
        """Weights and bias. Channels differ in scale, as folded normalization makes them."""
        channels, fan_in = shape[0], math.prod(shape[1:])
        spread = self._rng.lognormal(0, 0.3, (channels, 1))
        spread *= gain / math.sqrt(fan_in * np.mean(spread**2))
        weights = self._rng.standard_normal((channels, fan_in), np.float32)
        weights *= spread.astype(np.float32)
        bias = self._rng.normal(0, 0.1, channels)
        return self.constant(weights.reshape(shape)), self.constant(bias)
