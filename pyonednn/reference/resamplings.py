"""Resampling with half-pixel centres."""

from typing import Unpack

import numpy as np
from numpy.typing import DTypeLike

from pyonednn.base.errors import invalid
from pyonednn.base.parsing import parse_int
from pyonednn.base.sizes import MAX_DIM
from pyonednn.reference.output import Attributes, Output
from pyonednn.reference.tensors import Array, f32, logical
from pyonednn.values.data_types import DataType
from pyonednn.values.resampling import ResamplingAlgorithm, check_resampled_dims


@np.errstate(all="ignore")
def resampling(
    src: object,
    algorithm: str,
    dims: tuple[int, ...],
    *,
    dtype: DTypeLike | None = None,
    **attributes: Unpack[Attributes],
) -> Array:
    """To dst's `dims`, axis by axis from the last. Output o of O lies at `p = (o + 1/2) * I / O`.

    nearest  x[floor(p)]
    linear   x[i] * (1 - w) + x[i + 1] * w in f32, where `i + w` is `p - 1/2`, kept within the
             input and rounded down to a multiple of 2**-24. With a w of 0 it is just x[i].

    src's zero point and scale are applied to the result.
    """
    x, kind = logical(src, "src"), ResamplingAlgorithm.of(algorithm)
    if not isinstance(dims, (tuple, list)):
        raise invalid("dims", dims, "dst's dims")
    dims = tuple(parse_int("dims", dim, 0, MAX_DIM) for dim in dims)
    check_resampled_dims(x.shape, dims)
    output = Output(("src",), x.dtype if dtype is None else dtype, **attributes)
    zero_point = output.quantization.zero_point("src", x.shape, DataType.of(x.dtype))
    scale = output.quantization.scale("src", x.shape)
    v, along = (f32(x), _linear) if kind is ResamplingAlgorithm.linear else (x, _nearest)
    v = v if all(dims) else np.empty(dims, v.dtype)
    for axis in reversed(range(2, x.ndim)):
        v = np.moveaxis(along(np.moveaxis(v, axis, -1), dims[axis]), -1, axis)
    v = v if zero_point is None else f32(v) - f32(zero_point)
    return output.finish(v if scale is None else f32(v) * scale)


def _nearest(x: Array, outputs: int) -> Array:
    picked: Array = x.take((2 * np.arange(outputs) + 1) * x.shape[-1] // (2 * outputs), -1)
    return picked


def _linear(x: Array, outputs: int) -> Array:
    inputs, unit = x.shape[-1], 2 * outputs
    centres = (2 * np.arange(outputs) + 1) * inputs - outputs
    first, rest = np.divmod(centres.clip(0, (inputs - 1) * unit), unit)
    w = f32((rest << 24) // unit / 2**24)
    left, right = x.take(first, -1), x.take(first + 1, -1, mode="clip")
    blended: Array = np.where(w == 0, left, left * (1 - w) + right * w)
    return blended
