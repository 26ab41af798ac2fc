"""The functions that post-ops, and the eltwise and binary primitives, can apply."""

import math

from pyonednn.base.exporting import public
from pyonednn.base.parsing import Choice


@public
class EltwiseAlgorithm(Choice):
    """A function of one value. `pyonednn.reference.eltwise` gives the formulas."""

    relu = "relu"
    linear = "linear"
    clip = "clip"
    clip_v2 = "clip_v2"
    abs = "abs"
    square = "square"
    sqrt = "sqrt"
    round = "round"
    hardsigmoid = "hardsigmoid"
    hardswish = "hardswish"
    elu = "elu"
    tanh = "tanh"
    exp = "exp"
    log = "log"
    logistic = "logistic"
    pow = "pow"
    swish = "swish"
    soft_relu = "soft_relu"
    mish = "mish"
    gelu_erf = "gelu_erf"
    gelu_tanh = "gelu_tanh"
    erf = "erf"
    sin = "sin"
    cos = "cos"
    atan = "atan"

    @property
    def is_transcendental(self) -> bool:
        """Whether kernels approximate it, so that its last bits may differ from the reference's."""
        return self in _TRANSCENDENTAL

    @classmethod
    def _respell(cls, text: str) -> str:
        return text.removeprefix("eltwise_").removesuffix("_use_dst_for_bwd")


_TRANSCENDENTAL = {
    *("elu", "tanh", "exp", "log", "logistic", "pow"),
    *("swish", "soft_relu", "mish", "gelu_erf", "gelu_tanh", "erf", "sin", "cos", "atan"),
}

# The parameters that each function reads, with the values of its usual form.
USUAL_PARAMETERS: dict[str, dict[str, float]] = {
    "relu": {"alpha": 0},
    "linear": {"alpha": 1, "beta": 0},
    "clip": {"alpha": -math.inf, "beta": math.inf},
    "clip_v2": {"alpha": -math.inf, "beta": math.inf},
    "hardsigmoid": {"alpha": 1 / 6, "beta": 0.5},
    "hardswish": {"alpha": 1 / 6, "beta": 0.5},
    "elu": {"alpha": 1},
    "pow": {"alpha": 1, "beta": 1},
    "swish": {"alpha": 1},
    "soft_relu": {"alpha": 1},
}


@public
class BinaryAlgorithm(Choice):
    """A function of two values. Comparisons give 1 or 0."""

    add = "add"
    sub = "sub"
    mul = "mul"
    div = "div"
    max = "max"
    min = "min"
    ge = "ge"
    gt = "gt"
    le = "le"
    lt = "lt"
    eq = "eq"
    ne = "ne"

    @classmethod
    def _respell(cls, text: str) -> str:
        return text.removeprefix("binary_")


@public
class DepthwiseAlgorithm(Choice):
    """A function with parameters for each channel."""

    scale_shift = "scale_shift"
    prelu = "prelu"

    @classmethod
    def _respell(cls, text: str) -> str:
        return text.removeprefix("depthwise_")
