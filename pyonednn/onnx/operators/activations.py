"""Functions of one value. Each becomes a step of an epilogue."""

from pyonednn.base.errors import InvalidArguments, Unimplemented, invalid
from pyonednn.onnx.graph import (
    F32,
    Builder,
    Input,
    Node,
    OperandStep,
    Operator,
    Rewriter,
    Shape,
    ValueId,
    broadcast,
)
from pyonednn.onnx.operators.arithmetic import DIV, MAX, MIN, MUL, cast
from pyonednn.onnx.operators.pointwise import as_map, function, only_f32
from pyonednn.onnx.operators.registry import define
from pyonednn.onnx.operators.series import power
from pyonednn.values.post_ops import Eltwise


def _define_function(name: str, algorithm: str, **defaults: float) -> Operator:
    def load(b: Builder, x: ValueId, /, **attrs: float) -> ValueId:
        if unknown := attrs.keys() - defaults.keys():
            raise invalid("attributes", sorted(unknown), f"at most {list(defaults)}")
        return function(b, x, algorithm, *(defaults | attrs).values())

    return define(name, load=load)


_define_function("Atan", "atan")
_COS = _define_function("Cos", "cos")
_define_function("Elu", "elu", alpha=1)
_define_function("Erf", "erf")
_define_function("Exp", "exp")
_define_function("HardSigmoid", "hardsigmoid", alpha=0.2, beta=0.5)
_define_function("HardSwish", "hardswish")
LEAKY_RELU = _define_function("LeakyRelu", "relu", alpha=0.01)
_define_function("Log", "log")
_define_function("Mish", "mish")
SIGMOID = _define_function("Sigmoid", "logistic")
_SIN = _define_function("Sin", "sin")
_define_function("Softplus", "soft_relu")
_define_function("Swish", "swish", alpha=1)
_define_function("Tanh", "tanh")


def _load_gelu(b: Builder, x: ValueId, *, approximate: str = "none") -> ValueId:
    if approximate not in ("none", "tanh"):
        raise invalid("approximate", approximate, "none or tanh")
    return function(b, x, "gelu_tanh" if approximate == "tanh" else "gelu_erf")


define("Gelu", load=_load_gelu)


def _load_selu(
    b: Builder, x: ValueId, *, alpha: float = 1.67326319, gamma: float = 1.05070102
) -> ValueId:
    return b.add(MUL, function(b, x, "elu", alpha), b.constant(gamma, only_f32(b.dtypes[x])))


def _load_celu(b: Builder, x: ValueId, *, alpha: float = 1) -> ValueId:
    if not alpha > 0:
        raise Unimplemented("only a positive alpha is supported")
    unit = b.constant(alpha, only_f32(b.dtypes[x]))
    return b.add(MUL, function(b, b.add(DIV, x, unit), "elu", 1), unit)


def _load_softsign(b: Builder, x: ValueId) -> ValueId:
    return b.add(DIV, x, function(b, function(b, x, "abs"), "linear", 1, 1))


define("Selu", load=_load_selu)
define("Celu", load=_load_celu)
define("Softsign", load=_load_softsign)
define("Tan", load=lambda b, x: b.add(DIV, b.load(_SIN, x), b.load(_COS, x)))


def _load_relu(b: Builder, x: ValueId) -> ValueId:
    if b.dtypes[x] == F32:
        return function(b, x, "relu")
    return b.add(MAX, x, b.constant(0, b.dtypes[x]))


define("Relu", load=_load_relu)


def _load_clip(
    b: Builder,
    x: ValueId,
    low: Input = None,
    high: Input = None,
    *,
    min: float | None = None,
    max: float | None = None,
) -> ValueId:
    """Before opset 11 the bounds are attributes, in f32 whatever the input's type."""
    for op, bound, attribute in ((MAX, low, min), (MIN, high, max)):
        if attribute is not None:
            bound = cast(b, b.constant(attribute, F32), b.dtypes[x])
        x = b.add(op, x, bound) if bound else x
    return x


define("Clip", load=_load_clip)


def _prelu_shape(x: Shape, slopes: Shape) -> Shape:
    if broadcast(x, slopes) != x:
        raise InvalidArguments(f"cannot broadcast slopes of {slopes} to an input of {x}")
    return x


def _lower_prelu(r: Rewriter, node: Node) -> ValueId:
    r.graph.constant(node.input(1))
    return as_map(r, node, OperandStep("prelu", node.input(1)))


define("PRelu", dtype=only_f32, shape=_prelu_shape, lower=_lower_prelu, constant_inputs=(1,))


_POWERS = Operator(
    "Powers",
    dtype=lambda x, y: F32,
    evaluate=lambda x, y: power(x.astype(float), y.astype(float)).astype(F32),
)


def _lower_pow(r: Rewriter, node: Node) -> ValueId:
    exponent = r.graph.constants.get(node.input(1))
    if exponent is None or exponent.size != 1 or exponent.ndim > len(r.graph.shape(node.source)):
        return r.add(_POWERS, *node.reads)
    beta = exponent.item()
    return as_map(r, node, Eltwise("square") if beta == 2 else Eltwise("pow", 1, beta))


define(
    "Pow",
    dtype=lambda x, exponent: only_f32(x),
    shape=lambda x, exponent: broadcast(x, exponent),
    lower=_lower_pow,
    constant_inputs=(1,),
)
