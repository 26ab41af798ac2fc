"""Writes an ONNX graph layer by layer, as an exporter would after folding batch normalization."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper, numpy_helper

from benchmarks.models.inputs import INPUT, USUAL_SIDE

# A ReLU halves the mean square of its input, and the layer before it makes up for that.
RELU_GAIN = math.sqrt(2)
# Trained residual branches add little each, or their sum would grow with the depth.
BRANCH_GAIN = 0.4


class Tensor(NamedTuple):
    name: str
    channels: int


class Builder:
    """Weights are scaled so that activations stay near 1 at any depth, as training leaves them."""

    def __init__(self, side: int = USUAL_SIDE) -> None:
        self._side = side
        self.image = Tensor(INPUT, 3)
        self._rng = np.random.default_rng(0)
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []

    def node(self, operator: str, x: Tensor, *others: str, **attributes: Any) -> Tensor:
        name = f"{operator.lower()}{len(self._nodes)}"
        self._nodes += [helper.make_node(operator, [x.name, *others], [name], name, **attributes)]
        return Tensor(name, x.channels)

    def constant(self, values: ArrayLike, dtype: DTypeLike = np.float32) -> str:
        name = f"constant{len(self._constants)}"
        self._constants += [numpy_helper.from_array(np.asarray(values, dtype), name)]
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

    def doubled(self, x: Tensor, channels: int) -> Tensor:
        """A transposed convolution that doubles the sides."""
        weights = self._rng.normal(0, 1 / math.sqrt(x.channels), (x.channels, channels, 2, 2))
        bias = self._rng.normal(0, 0.1, channels)
        y = self.node("ConvTranspose", x, *map(self.constant, (weights, bias)), strides=[2, 2])
        return Tensor(y.name, channels)

    def dense(self, x: Tensor, channels: int, gain: float = RELU_GAIN) -> Tensor:
        y = self.node("Gemm", x, *self._parameters((channels, x.channels), gain), transB=1)
        return Tensor(y.name, channels)

    def relu(self, x: Tensor) -> Tensor:
        return self.node("Relu", x)

    def relu6(self, x: Tensor) -> Tensor:
        return self.node("Clip", x, self.constant(0), self.constant(6))

    def swish(self, x: Tensor) -> Tensor:
        return self.node("Mul", x, self.node("Sigmoid", x).name)

    def hardswish(self, x: Tensor) -> Tensor:
        return self.node("HardSwish", x)

    def max_pool(self, x: Tensor, kernel: int, padding: int, stride: int = 2) -> Tensor:
        return self.node(
            "MaxPool", x, kernel_shape=[kernel] * 2, strides=[stride] * 2, pads=[padding] * 4
        )

    def upsample(self, x: Tensor) -> Tensor:
        nearest = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        return self.node("Resize", x, "", self.constant([1, 1, 2, 2]), **nearest)

    def concat(self, parts: Sequence[Tensor], axis: int = 1) -> Tensor:
        y = self.node("Concat", parts[0], *(part.name for part in parts[1:]), axis=axis)
        return Tensor(y.name, sum(part.channels for part in parts)) if axis == 1 else y

    def split(self, x: Tensor, channels: Sequence[int]) -> list[Tensor]:
        name = self.node("Split", x, self.constant(channels, np.int64), axis=1).name
        parts = [Tensor(f"{name}_{index}", count) for index, count in enumerate(channels)]
        self._nodes[-1].output[:] = [part.name for part in parts]
        return parts

    def reshape(self, x: Tensor, channels: int, *last_dims: int) -> Tensor:
        shape = self.constant([1, channels, *last_dims], np.int64)
        return Tensor(self.node("Reshape", x, shape).name, channels)

    def flatten(self, x: Tensor, pixels: int = 1) -> Tensor:
        return Tensor(self.node("Flatten", x).name, x.channels * pixels)

    def model(self, name: str, result: Tensor, *last_dims: int) -> onnx.ModelProto:
        f32 = onnx.TensorProto.FLOAT
        inputs = [helper.make_tensor_value_info(INPUT, f32, (1, 3, self._side, self._side))]
        dims = (1, result.channels, *last_dims)
        outputs = [helper.make_tensor_value_info(result.name, f32, dims)]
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
