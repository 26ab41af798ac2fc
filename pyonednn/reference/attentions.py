"""Scaled dot-product attention."""

from typing import Unpack

import numpy as np
from numpy.typing import DTypeLike

from pyonednn.base.errors import invalid
from pyonednn.reference.functions import maximum, minimum
from pyonednn.reference.matrices import matmul
from pyonednn.reference.output import Attributes, Output
from pyonednn.reference.rows import below_maximum, softmax_exp
from pyonednn.reference.tensors import Array, f32, logical, require_broadcast
from pyonednn.values.attention import checked_causal, checked_scale

_INFINITY = np.float32(np.inf)


@np.errstate(all="ignore")
def attention(
    query: object,
    key: object,
    value: object,
    mask: object = None,
    *,
    scale: float | None = None,
    causal: bool = False,
    dtype: DTypeLike = "f32",
    **attributes: Unpack[Attributes],
) -> Array:
    """`(p @ value) / (p @ 1)` in f32, where `p = exp(x - max(x))` along each row of the scores
    `x = (query @ key.T) * scale + mask`.

    The three products are `matmul`'s, and exp is `softmax`'s. With `causal`, x is -inf where the
    key's index is above the query's. A row that is wholly -inf gives zeros.
    """
    given = {"query": query, "key": key, "value": value}
    output = Output(tuple(given), dtype, **attributes)
    q, k, v = (
        f32(output.quantization.dequantized(name, logical(tensor, name, range(2, 13))))
        for name, tensor in given.items()
    )
    if q.shape[-1] == 0:
        raise invalid("query's dims", q.shape, "(..., L, D), with D at least 1")
    x = matmul(q, k.swapaxes(-1, -2), dtype="f32") * np.float32(checked_scale(scale, q.shape[-1]))
    if mask is not None:
        added = f32(logical(mask, "mask"))
        require_broadcast(
            "mask", added, (*np.broadcast_shapes(x.shape[:-2], v.shape[:-2]), *x.shape[-2:])
        )
        x = x + added
    if checked_causal(causal):
        x = minimum(x, np.where(np.tri(*x.shape[-2:], dtype=np.bool_), _INFINITY, -_INFINITY))
    powers = softmax_exp(below_maximum(x))
    ones = np.ones((*[1] * (x.ndim - 2), x.shape[-1], 1), np.float32)
    denominators = maximum(matmul(powers, ones, dtype="f32"), np.float32(1))
    return output.finish(matmul(powers, v, dtype="f32") / denominators)
