"""`x / sqrt(mean(x * x) + epsilon)`, where x may be centred. Scale and shift join as epilogue."""

import math
from collections.abc import Iterator

from pyonednn.onnx.graph import Node, ValueId
from pyonednn.onnx.operators.normalizations import NORMALIZATION
from pyonednn.onnx.operators.reductions import REDUCTION
from pyonednn.onnx.operators.views import RESHAPE
from pyonednn.onnx.passes.recognition.matcher import Matcher
from pyonednn.values.post_ops import Eltwise

_SQRT, _SQUARE = Eltwise("sqrt"), Eltwise("square")
_RECIPROCAL, _RECIPROCAL_SQRT = Eltwise("pow", 1, -1), Eltwise("pow", 1, -0.5)


def as_normalization(m: Matcher, node: Node) -> ValueId | None:
    for x, radicand in _quotients_by_roots(m, node.output):
        for mean_square, constant in m.operands(radicand, "add"):
            epsilon, (squares, axes) = m.number(constant), _mean(m, mean_square)
            base = _squared(m, squares)
            if epsilon is None or not 0 <= epsilon < math.inf or not base:
                continue
            if len(m.graph.shape(x)) != len(m.graph.shape(node.output)):
                continue
            # Some exporters centre twice, once for the variance and once for the result.
            centred, other = _uncentred(m, x, axes), _uncentred(m, base, axes)
            if centred and other and m.identity(centred) == m.identity(other):
                return _normalized(m, centred, axes, epsilon=epsilon, rms=False)
            if m.identity(x) == m.identity(base):
                return _normalized(m, x, axes, epsilon=epsilon, rms=True)
    return None


def _quotients_by_roots(m: Matcher, value: ValueId) -> Iterator[tuple[ValueId, ValueId | None]]:
    """Each (x, y) for which `value` may be x / sqrt(y)."""
    for x, root in m.operands(value, "div"):
        yield x, m.argument(root, _SQRT)
    for x, inverse in m.operands(value, "mul"):
        yield x, m.argument(inverse, _RECIPROCAL_SQRT)
        yield x, m.argument(m.argument(inverse, _RECIPROCAL), _SQRT)
        for one, root in m.operands(inverse, "div"):
            if m.number(one) == 1:
                yield x, m.argument(root, _SQRT)


def _mean(m: Matcher, value: ValueId) -> tuple[ValueId | None, int]:
    """What `value` is the mean of, and over how many of its last axes."""
    node = m.writer(value, REDUCTION)
    if node and node.attrs["algorithm"] == "mean":
        axes, rank = node.attrs["axes"], len(m.graph.shape(node.source))
        if axes and axes[0] == rank - len(axes):
            return m.take(node).source, len(axes)
    return None, 0


def _squared(m: Matcher, value: ValueId | None) -> ValueId | None:
    twice = (a for a, b in m.operands(value, "mul") if m.identity(a) == m.identity(b))
    return m.argument(value, _SQUARE) or next(twice, None)


def _uncentred(m: Matcher, value: ValueId, axes: int) -> ValueId | None:
    for x, mean in m.operands(value, "sub"):
        source, over = _mean(m, mean)
        if source and over == axes and m.identity(source) == m.identity(x):
            return None if m.may_be_rectified(value) else x
    return None


def _normalized(m: Matcher, x: ValueId, axes: int, **attrs: float) -> ValueId:
    if axes == 1:
        return m.r.add(NORMALIZATION, x, **attrs)
    shape = m.graph.shape(x)
    rows = m.r.add(RESHAPE, x, shape=(*shape[:-axes], math.prod(shape[-axes:])), allowzero=1)
    return m.r.add(RESHAPE, m.r.add(NORMALIZATION, rows, **attrs), shape=shape, allowzero=1)
