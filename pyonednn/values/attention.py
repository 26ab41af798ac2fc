"""The options of an attention, as the primitive and the reference both check them."""

import math

import numpy as np

from pyonednn.base.errors import invalid
from pyonednn.base.parsing import parse_f32


def checked_scale(scale: object, depth: int) -> float:
    """As an f32. None is 1 / sqrt(depth)."""
    return parse_f32("scale", 1 / math.sqrt(int(depth)) if scale is None else scale)


def checked_causal(causal: object) -> bool:
    if not isinstance(causal, bool | np.bool_):
        raise invalid("causal", causal, "True or False")
    return bool(causal)
