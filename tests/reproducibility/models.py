"""Small seeded models. They are quantized by hand, since a calibration would depend on the CPU."""

import functools

import numpy as np
from onnx import TensorProto

from onnx_models.test_networks import FAMILIES
from reproducibility.values import StableGenerator
from support.onnx_models import Net

IMAGE, TOKENS, WIDTH, HEADS = (3, 16, 16), 11, 32, 2


class FloatNet(Net):
    def __init__(self, shape):
        super().__init__(shape)
        self.rng = StableGenerator("weights")

    def project(self, x, inputs, outputs):
        return self.Add(self.times(x, self.weights(outputs, inputs).T), self.weights(outputs))

    def times(self, x, weights):
        return self.MatMul(x, weights)


def in_bytes(weights):
    """The values, their scale and their zero point."""
    scale = np.abs(weights).max() / 127
    return np.rint(weights / scale).astype(np.int8), scale, np.int8(0)


class StaticNet(FloatNet):
    """Each product lies between quantizations."""

    def Conv(self, *inputs, **attributes):
        return self._quantized("Conv", *inputs, **attributes)

    def Gemm(self, *inputs, **attributes):
        return self._quantized("Gemm", *inputs, **attributes)

    def times(self, x, weights):
        return self._quantized("MatMul", x, weights)

    def _quantized(self, operator, x, weights, *bias, **attributes):
        x = self.requantize(x, 0.06, np.uint8(120))
        weights = self.DequantizeLinear(*in_bytes(weights))
        y = self.__getattr__(operator)(x, weights, *bias, **attributes)
        return self.requantize(y, 0.06, np.uint8(120))


class DynamicNet(FloatNet):
    def times(self, x, weights):
        x, x_scale, x_zero_point = self.DynamicQuantizeLinear(x, outputs=3)
        weights, scale, zero_point = in_bytes(weights)
        sums = self.MatMulInteger(x, weights, x_zero_point, zero_point)
        return self.Mul(self.Cast(sums, to=TensorProto.FLOAT), self.Mul(x_scale, scale))


def encoder(n):
    """One layer of BERT, and the mean of its tokens."""

    def heads(perm):
        return n.Transpose(n.Reshape(n.project(n.x, WIDTH, WIDTH), [0, 0, HEADS, -1]), perm=perm)

    def normalized(x):
        return n.LayerNormalization(x, *n.rng.uniform(0.5, 1.5, (2, WIDTH)))

    query, key, value = heads([0, 2, 1, 3]), heads([0, 2, 3, 1]), heads([0, 2, 1, 3])
    mixed = n.MatMul(n.Softmax(n.Div(n.MatMul(query, key), 4.0), axis=-1), value)
    mixed = n.Reshape(n.Transpose(mixed, perm=[0, 2, 1, 3]), [0, 0, WIDTH])
    x = normalized(n.Add(n.project(mixed, WIDTH, WIDTH), n.x))
    y = n.project(x, WIDTH, 2 * WIDTH)
    y = n.Mul(n.Mul(y, n.Add(n.Erf(n.Div(y, 1.4142135623730951)), 1.0)), 0.5)
    return n.ReduceMean(normalized(n.Add(n.project(y, 2 * WIDTH, WIDTH), x)), axes=[1])


NETS = {"f32": FloatNet, "static": StaticNet, "dynamic": DynamicNet}
MODELS = {
    f"{family.__name__} {form}": (family, NETS[form])
    for family in (*FAMILIES, encoder)
    for form in NETS
    if form != "dynamic" or family is encoder
}


def sample_dims(name):
    return (TOKENS, WIDTH) if MODELS[name][0] is encoder else IMAGE


@functools.cache
def model_of(name, batch="batch"):
    family, net = MODELS[name]
    n = net((batch, *sample_dims(name)))
    return n.model(family(n))
