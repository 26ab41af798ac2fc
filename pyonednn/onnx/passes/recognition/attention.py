"""`softmax(query @ key.T * scale + mask) @ value`, wherever the scale and masks are applied."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from pyonednn.base.sizes import same
from pyonednn.onnx.graph import F32, Node, Quantization, Shape, ValueId
from pyonednn.onnx.operators.attention import ATTENTION, BAND_MASK, is_causal
from pyonednn.onnx.operators.logic import IS_NAN, WHERE
from pyonednn.onnx.operators.normalizations import SOFTMAX
from pyonednn.onnx.operators.pointwise import BINARY, dequantized
from pyonednn.onnx.operators.products import MATMUL
from pyonednn.onnx.operators.views import EXPAND, FLATTEN, RESHAPE, TRANSPOSE, TRANSPOSE_MATRICES
from pyonednn.onnx.passes.recognition.matcher import Matcher

_HIGHEST_FILL = -1e9
"""Adding so low a number hides a score as replacing it does."""
_MOST_SCORE_NODES = 8
_MODERATE = 2.0**40


class _Mask(NamedTuple):
    """Added, or the condition of a `where`: the scores stay where it equals `keeps`."""

    value: ValueId
    batch: Shape
    """Of the scores that it is applied to."""
    where: Node | None = None
    fill: float = 0
    keeps: bool = False


@dataclass
class _Scores:
    product: Node
    scale: float = 1
    masks: list[_Mask] = field(default_factory=list)
    is_regrouped: bool = False
    """Their batch dims are reshaped on the way."""


class _Factor(NamedTuple):
    """`base * scale`, perhaps quantized and transposed, with its batch dims reshaped to `batch`."""

    base: ValueId
    how: Quantization | None
    transposed: bool
    scale: float
    batch: Shape


def as_attention(m: Matcher, node: Node) -> ValueId | None:
    if not m.writer(node.output, MATMUL) or node.attrs.get("transposed"):
        return None
    if not (scores := _scores_of_weights(m, node)):
        return None
    product, result = m.take(scores.product), m.graph.shape(node.output)
    if m.is_weights(product.input(1)) or m.is_weights(node.input(1)):
        return None
    if m.graph.shape(product.output)[-1] != m.graph.shape(node.source)[-1]:
        return None  # A mask spreads one key.
    masks = [mask._replace(value=m.unrounded(mask.value)) for mask in scores.masks]
    # From here on, what is quantized lies outside the pattern, unless a scale precedes it.
    is_rounded, m.skips_rounding = m.skips_rounding, False
    query, key = (_unscaled_factor(m, product, position, is_rounded) for position in (0, 1))
    key = key._replace(transposed=key.transposed == bool(product.attrs.get("transposed")))
    factors = [query, key, _factor(m, node, 1)]
    scale = scores.scale * query.scale * key.scale
    if not (1 / _MODERATE < abs(scale) < _MODERATE and m.graph.shape(product.source)[-1]):
        return None

    if (batch := _batch_before_merging(m, factors, masks, result[:-2])) is not None:
        factors = [each._replace(batch=batch) for each in factors]
    elif scores.is_regrouped:
        return None
    else:
        batch = result[:-2]
    q, k, v = (_matrices(m, each) for each in factors)
    q = m.r.add(EXPAND, q, shape=(*batch, result[-2], m.graph.shape(q)[-1]))
    pairs = zip((q, k, v), factors, strict=True)
    q, k, v = (dequantized(m.r, x, each.how) if each.how else x for x, each in pairs)
    added = [mask for mask in masks if not _is_causal(m, mask)]
    total = None
    for term in (_term(m, mask) for mask in added):
        total = m.r.add(BINARY, total, term, algorithm="add") if total else term
    y = m.r.add(ATTENTION, q, k, v, total, scale=scale, causal=len(added) < len(masks))
    return y if _same_dims(batch, result[:-2]) else m.r.add(RESHAPE, y, shape=result, allowzero=1)


def _batch_before_merging(
    m: Matcher, factors: Sequence[_Factor], masks: Sequence[_Mask], merged: Shape
) -> Shape | None:
    """Some models merge heads and batch into one dim, which takes a copy, and part them to mask.

    This gives the dims to work in instead, unless a factor is broadcast.
    """
    batch, *others = [mask.batch for mask in masks] or [m.graph.shape(factors[0].base)[:-2]]
    is_whole = same(math.prod(batch), math.prod(merged))
    agree = all(_same_dims(other, batch) for other in others)
    return (
        batch if is_whole and agree and all(_same_dims(f.batch, merged) for f in factors) else None
    )


def _same_dims(a: Shape, b: Shape) -> bool:
    return len(a) == len(b) and all(map(same, a, b))


def _without_nan_guard(m: Matcher, value: ValueId) -> ValueId:
    """PyTorch turns the NaNs of a wholly masked row to zeros, which the primitive gives anyway."""
    if where := m.writer(value, WHERE):
        condition, zero, weights = where.reads
        test = m.writer(condition, IS_NAN)
        if test and m.unrounded(test.source) is m.unrounded(weights) and m.number(zero) == 0:
            m.take(where)
            return m.take(test).source
    return value


def _without_reshapes(m: Matcher, value: ValueId, kept: int) -> ValueId:
    """What `value` is a reshape of, where that leaves the last `kept` dims as they are."""
    while node := m.writer(value, RESHAPE, FLATTEN):
        before, after = m.graph.shape(node.source), m.graph.shape(value)
        if not _same_dims(before[-kept:], after[-kept:]):
            break
        value = node.source
    return value


def _before_rounding(m: Matcher, stored: ValueId, how: Quantization, kept: int) -> ValueId | None:
    """What was quantized, and then perhaps reshaped, to `stored`."""
    quantizer = m.quantizer(_without_reshapes(m, stored, kept), how) if m.skips_rounding else None
    return quantizer.source if quantizer else None


def _before_reshapes(m: Matcher, value: ValueId, kept: int, is_signed: bool = True) -> ValueId:
    """Reshapes of a quantized tensor are made on its bytes."""
    value = _without_reshapes(m, value, kept)
    if m.unrounded(value) is not value or not (dequantizer := m.dequantizer(value)):
        return value
    how = dequantizer.dequantize[0]
    if is_signed and how.is_rectified:
        return value
    return _before_rounding(m, dequantizer.source, how, kept) or value


def _scores_of_weights(m: Matcher, product: Node) -> _Scores | None:
    """Where the product's first factor is a softmax. Older opsets flatten all else around one."""
    how, shape = product.dequantize.get(0), m.graph.shape(product.source)
    if not (weights := _before_rounding(m, product.source, how, 1) if how else product.source):
        return None
    weights = _before_reshapes(m, _without_nan_guard(m, weights), 1, is_signed=False)
    softmax = m.writer(weights, SOFTMAX)
    if not softmax or softmax.attrs != {"axis": -1, "algorithm": "softmax"}:
        return None
    source = m.take(softmax).source
    if not (_same_dims(m.graph.shape(source), shape) or m.may_be_rectified(source)):
        source = _before_reshapes(m, source, 1)
    if not _same_dims(m.graph.shape(source)[-2:], shape[-2:]):
        return None
    if scores := _scores(m, source, _MOST_SCORE_NODES):
        scores.is_regrouped |= not _same_dims(m.graph.shape(source), shape)
    return scores


def _unscaled(m: Matcher, value: ValueId) -> tuple[ValueId, float] | None:
    node = m.writer(value, BINARY)
    if not node or node.attrs["algorithm"] not in ("mul", "div"):
        return None
    divides = node.attrs["algorithm"] == "div"
    for x, constant in (node.reads,) if divides else (node.reads, node.reads[::-1]):
        number = m.number(constant)
        if number and len(m.graph.shape(x)) == len(m.graph.shape(value)):
            m.take(node)
            return x, 1 / number if divides else number
    return None


def _scores(m: Matcher, value: ValueId, depth: int) -> _Scores | None:
    if m.may_be_rectified(value):
        return None
    if product := m.writer(value, MATMUL):
        return _Scores(product)
    if not depth:
        return None
    if (source := _before_reshapes(m, value, 2)) is not value:
        if scores := _scores(m, source, depth - 1):
            scores.is_regrouped = True
        return scores
    if scaled := _unscaled(m, value):
        scores = _scores(m, scaled[0], depth - 1)
        if not scores or scores.masks:
            return None
        scores.scale *= scaled[1]
        return scores
    batch = m.graph.shape(value)[:-2]
    choices = [(x, _Mask(term, batch)) for x, term in m.operands(value, "add")]
    if where := m.writer(value, WHERE):
        condition, a, b = m.take(where).reads
        for x, fill, keeps in ((a, m.number(b), True), (b, m.number(a), False)):
            if fill is not None and fill <= _HIGHEST_FILL:
                choices.append((x, _Mask(condition, batch, where, fill, keeps)))
    for x, mask in choices:
        if scores := _scores(m, x, depth - 1):
            scores.masks.append(mask)
            return scores
    return None


def _factor(m: Matcher, product: Node, position: int) -> _Factor:
    x, how = product.input(position), product.dequantize.get(position)
    if how and not how.is_per_tensor:
        x, how = dequantized(m.r, x, how), None
    return _behind_views(m, _Factor(x, how, False, 1, m.graph.shape(x)[:-2]))


def _behind_views(m: Matcher, factor: _Factor) -> _Factor:
    x, how, transposed, *_ = factor
    while True:
        x = _without_reshapes(m, x, 2)
        *others, rows, columns = range(len(m.graph.shape(x)))
        swapped = [*others, columns, rows]
        turn = m.writer(x, TRANSPOSE, TRANSPOSE_MATRICES)
        if turn and (turn.op is TRANSPOSE_MATRICES or turn.attrs.get("perm") == swapped):
            x, transposed = turn.source, not transposed
        elif dequantizer := m.dequantizer(x):
            x, how = dequantizer.source, dequantizer.dequantize[0]
        else:
            return factor._replace(base=x, how=how, transposed=transposed)


def _unscaled_factor(m: Matcher, product: Node, position: int, is_rounded: bool) -> _Factor:
    factor = _factor(m, product, position)
    while True:
        quantizer = m.quantizer(factor.base, factor.how) if factor.how and is_rounded else None
        if not (found := _unscaled(m, quantizer.source if quantizer else factor.base)):
            return factor
        scaled = factor._replace(base=found[0], how=None, scale=factor.scale * found[1])
        factor = _behind_views(m, scaled)


def _matrices(m: Matcher, factor: _Factor) -> ValueId:
    shape = (*factor.batch, *m.graph.shape(factor.base)[-2:])
    x = m.r.add(RESHAPE, factor.base, shape=shape, allowzero=1)
    return m.r.add(TRANSPOSE_MATRICES, x) if factor.transposed else x


def _is_causal(m: Matcher, mask: _Mask) -> bool:
    band = m.writer(mask.value, BAND_MASK)
    return bool(band and is_causal(band))


def _unexpanded(m: Matcher, value: ValueId) -> ValueId:
    while spread := m.writer(value, EXPAND):
        value = spread.source
    return value


def _term(m: Matcher, mask: _Mask) -> ValueId:
    """What a mask adds. The primitive broadcasts it, so it need not be expanded."""
    value = _unexpanded(m, mask.value)
    if mask.where:
        zero, fill = (m.graph.add_constant(np.array(number, F32)) for number in (0, mask.fill))
        return _with_inputs(m, mask.where, value, *((zero, fill) if mask.keeps else (fill, zero)))
    if where := m.writer(value, WHERE):
        return _with_inputs(m, where, *(_unexpanded(m, each) for each in where.reads))
    return value


def _with_inputs(m: Matcher, node: Node, *inputs: ValueId) -> ValueId:
    """The copy keeps the node's name, so that `explain()` does not take it for the product."""
    return m.r.append(replace(node, inputs=inputs, outputs=(ValueId(),)))
