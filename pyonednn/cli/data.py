"""Seeded values for a benchdnn case, of a size that keeps its results in their type's range."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyonednn.benchdnn.case import Case
from pyonednn.execution.arguments import Scales, Tensor, ZeroPoints
from pyonednn.execution.signature import Signature
from pyonednn.values.data_types import DataType

Array = NDArray[Any]

WEIGHTS_DEVIATION = 36
BYTE_DEVIATION = 50
"""Of results that fill a byte and seldom saturate."""


def values_for(case: Case, signature: Signature, *, checking: bool) -> dict[str, Any]:
    """Each input of the signature by its name, as a logical array."""
    rng = np.random.default_rng(0)
    reduction = case.shape.reduction
    given = {f"scales.{entry.tensor}": entry.value for entry in case.scales}
    given |= {f"zero_points.{entry.tensor}": entry.value for entry in case.zero_points}
    # They bring the post-ops' input to a deviation near 1.
    usual_scales: dict[object, float] = {"src": 1, "weights": 1, "dst": 1 / BYTE_DEVIATION}
    if case.types[0].is_integer:
        usual_scales |= {"src": 1 / 128, "weights": 1 / WEIGHTS_DEVIATION / math.sqrt(reduction)}

    values: dict[str, Any] = {}
    for argument in signature.arguments:
        name = argument.name
        match argument:
            case Scales() | ZeroPoints() if given[name] is not None:
                values[name] = argument.view([given[name]] * argument.count)
            case Scales():
                spread = rng.uniform(0.5, 1.5, argument.count)
                values[name] = argument.view(usual_scales[argument.key] * spread)
            case ZeroPoints():
                values[name] = rng.integers(1, 8, argument.count, np.int32)
            case Tensor(desc=desc) if name == "weights":
                values[name] = _weights(rng, desc.dims, desc.dtype, reduction)
            case Tensor(desc=desc) if argument.accumulates or not argument.output:
                values[name] = _tensor(rng, desc.dims, desc.dtype)
    narrows = case.is_forward and case.types[0].is_integer and case.types[2].size == 1
    # wino_8bit drops the low bits, which are all that thinned data has.
    if checking and narrows and case.algorithm != "wino_8bit":
        _keep_from_saturating(rng, values, reduction)
    return values


def _tensor(rng: np.random.Generator, dims: tuple[int, ...], dtype: DataType) -> Array:
    """Bytes cover their range. Floats are odd eighths, whose sums are exact in any order."""
    if dtype.size == 1:
        low, high = map(int, dtype.range)
        return rng.integers(low, high, dims, dtype.numpy, endpoint=True)
    odd = 2 * rng.integers(-4, 4, dims, np.int8) + 1
    return np.asarray(odd if dtype.is_integer else odd / np.float32(8), dtype.numpy)


def _weights(
    rng: np.random.Generator, dims: tuple[int, ...], dtype: DataType, reduction: int
) -> Array:
    """Bell-shaped bytes, as training leaves them: the speed of some kernels depends on that."""
    if dtype.size == 1:
        bell = WEIGHTS_DEVIATION * rng.standard_normal(dims, np.float32)
        return np.asarray(np.rint(bell).clip(*dtype.range), dtype.numpy)
    gain = 2.0 ** -(reduction.bit_length() // 2 - 1)
    return (gain * _tensor(rng, dims, DataType.f32)).astype(dtype.numpy)


def _keep_from_saturating(rng: np.random.Generator, values: dict[str, Any], reduction: int) -> None:
    """Thins the data where the scales leave sums far above a byte: saturation hides faults."""
    src, weights, dst = (_rms(values.get(f"scales.{n}", 1)) for n in ("src", "weights", "dst"))

    def excess() -> float:
        deviation = _rms(values["src"]) * _rms(values["weights"]) * math.sqrt(reduction)
        return deviation * src * weights / (dst or 1) / BYTE_DEVIATION

    if excess() > 4:
        values["src"], values["weights"] = values["src"] >> 5, np.sign(values["weights"])
        values["weights"] *= rng.random(values["weights"].shape, np.float32) * excess() ** 2 < 1


def _rms(values: Any) -> float:
    return math.sqrt(np.square(values, dtype=np.float64).sum() / max(np.size(values), 1))
