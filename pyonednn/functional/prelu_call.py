"""`prelu`: PyTorch's, on the PReLU primitive."""

import functools
from typing import Any

from pyonednn.base.errors import invalid
from pyonednn.execution.primitive import checked_engine
from pyonednn.functional import interop
from pyonednn.functional.forms import CACHED_PRIMITIVES, Form, desc_of, form_of
from pyonednn.primitives.prelu.forward import PReLUForward
from pyonednn.values.engine import Engine


def prelu(x: Any, w: Any, *, engine: Engine | None = None) -> Any:
    """PyTorch's `prelu`, without autograd: x where it is positive, else `x * w`.

    `w` has one slope, or one for each channel, which is dim 1 of `x`. The result has the type and
    axis order of `x`, and is a PyTorch tensor if `x` is one.
    """
    src, slopes = interop.readable(x, "x"), interop.readable(w, "w")
    channels = src.shape[1] if src.ndim > 1 else 1
    if slopes.ndim > 1 or slopes.size not in (1, channels):
        raise invalid("w's shape", slopes.shape, f"(1,) or ({channels},), since x is {src.shape}")
    ranked = src if src.ndim else src[None]
    slopes = slopes.reshape((1, slopes.size, *[1] * (src.ndim - 2)) if src.ndim > 1 else 1)
    primitive = _prelu_for(form_of(ranked), form_of(slopes), checked_engine(engine))
    result = primitive.execute(src=ranked, weights=slopes)
    return interop.like(result if src.ndim else result.reshape(()), x)


@functools.lru_cache(CACHED_PRIMITIVES)
def _prelu_for(x: Form, w: Form, engine: Engine) -> PReLUForward:
    src, weights = desc_of(x, "x"), desc_of(w, "w")
    return PReLUForward(
        PReLUForward.PrimitiveDesc(src=src, weights=weights, dst=src.dtype, engine=engine)
    )
