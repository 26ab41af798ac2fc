"""Pooling."""

import math
from typing import Unpack

import numpy as np
from numpy.typing import DTypeLike

from pyonednn.base.errors import InvalidArguments, invalid
from pyonednn.reference.functions import maximum
from pyonednn.reference.output import Attributes, Output
from pyonednn.reference.tensors import Array, f32, is_integer, logical
from pyonednn.reference.windows import taps
from pyonednn.values.data_types import DataType
from pyonednn.values.geometry import PerAxis, resolve_axes
from pyonednn.values.memory import MemoryDesc

_ALGORITHMS = ("max", "avg_include_padding", "avg_exclude_padding")


@np.errstate(all="ignore")
def pooling(
    src: object,
    algorithm: str,
    kernel: PerAxis,
    *,
    strides: PerAxis = 1,
    dilates: PerAxis = 0,
    padding_l: PerAxis = 0,
    padding_r: PerAxis | None = None,
    dtype: DTypeLike | None = None,
    **attributes: Unpack[Attributes],
) -> Array:
    """Dequantizes src, then folds each window's in-bounds taps in row-major order.

    max      starts at -inf and takes `w if w > v else v`, so it ignores NaN. A window with no
             tap in bounds gives the lowest finite value of src's type, dequantized.
    average  starts at 0 and adds: in f32 for an integer src, else in float64 and rounded to f32.
             One f32 division follows, by the kernel's volume or by the taps in bounds.
    """
    x = logical(src, "src", range(3, 6))
    if not isinstance(algorithm, str) or algorithm.removeprefix("pooling_") not in _ALGORITHMS:
        raise invalid("algorithm", algorithm, f"one of {', '.join(_ALGORITHMS)}")
    axes = resolve_axes(x.shape[2:], kernel, strides, dilates, padding_l, padding_r, pooling=True)
    dims = MemoryDesc((*x.shape[:2], *(axis.output for axis in axes)), x.dtype).dims
    output = Output(("src",), x.dtype if dtype is None else dtype, **attributes)
    real = output.quantization.dequantized("src", x)
    in_bounds = np.zeros(dims[2:], np.int64)
    for _, outputs, _ in taps(axes):
        in_bounds[outputs] += 1

    if algorithm.endswith("max"):
        best = np.full(dims, -np.inf)  # float64 holds every type's values exactly.
        for _, outputs, inputs in taps(axes):
            best[outputs] = maximum(best[outputs], real[inputs].astype(np.float64))
        if not in_bounds.all():
            lowest = np.full(x.shape[:2] + (1,) * len(axes), DataType.of(x.dtype).range[0], x.dtype)
            best = np.where(in_bounds, best, output.quantization.dequantized("src", lowest))
        return output.finish(best.astype(real.dtype if is_integer(real) else np.float32))

    total = np.zeros(dims, np.float32 if is_integer(x) else np.float64)
    for _, outputs, inputs in taps(axes):
        total[outputs] += f32(real[inputs])
    if algorithm.endswith("include_padding"):
        return output.finish(f32(total) / np.float32(math.prod(axis.kernel for axis in axes)))
    if not in_bounds.all():
        raise InvalidArguments("avg_exclude_padding: a window lies wholly in the padding")
    return output.finish(f32(total) / f32(in_bounds))
