"""How the reference reads its tensors and converts its results."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyonednn.base.errors import invalid
from pyonednn.base.parsing import S32_MIN
from pyonednn.values.attributes import RoundMode
from pyonednn.values.data_types import DataType
from pyonednn.values.memory import Memory, as_array

Array = NDArray[Any]
Dims = tuple[int, ...]

LARGEST_S32_IN_F32 = 2147483520


def logical(tensor: object, name: str, ranks: range = range(1, 13)) -> Array:
    """A tensor's logical array, in one of the library's types."""
    array = tensor.numpy() if isinstance(tensor, Memory) else as_array(tensor, name)
    DataType.of(array.dtype, f"{name}'s dtype")
    if array.ndim not in ranks:
        raise invalid(f"{name}'s dims", array.shape, f"a rank from {ranks[0]} to {ranks[-1]}")
    return np.asarray(array)


def is_integer(array: Array) -> bool:
    return array.dtype.kind in "iu"


def f32(array: Array) -> Array:
    """Exact for every type but s32 and float64, which round to nearest even."""
    return array.astype(np.float32)


def require_dims(name: str, array: Array, dims: Dims) -> None:
    if array.shape != dims:
        raise invalid(f"{name}'s dims", array.shape, str(dims))


def require_broadcast(name: str, array: Array, dims: Dims) -> None:
    if array.ndim != len(dims) or any(
        a not in (1, b) for a, b in zip(array.shape, dims, strict=True)
    ):
        raise invalid(f"{name}'s dims", array.shape, f"{dims}, or 1 in place of any of them")


def common_dims(name: str, first: Dims, second: Dims) -> Dims:
    """What two shapes of one rank broadcast to. `name` is the second's."""
    if len(first) == len(second):
        pairs = list(zip(first, second, strict=True))
        if all(a == b or 1 in (a, b) for a, b in pairs):
            return tuple(b if a == 1 else a for a, b in pairs)
    raise invalid(name, second, f"a shape that broadcasts with {first}, at equal rank")


def require_product_types(src: Array, weights: Array) -> bool:
    """Whether a sum of products is an integer one. Its factors are both 8-bit or both float."""
    for name, array in (("src", src), ("weights", weights)):
        if array.dtype == np.int32 or is_integer(array) != is_integer(src):
            raise invalid(
                f"{name}'s dtype", array.dtype, "src and weights both 8-bit or both float"
            )
    return is_integer(src)


def store(
    v: Array,
    dtype: DataType,
    zero_point: Array | None = None,
    round_mode: RoundMode = RoundMode.nearest,
) -> Array:
    """Converts to `dtype`. Values that have that type already keep their bits.

    To an integer type, an f32 is clamped to [-2**31, 2147483520] and rounded; the zero point is
    added to that integer, and the sum is clamped to the type. NaN gives the type's lowest value,
    whatever the zero point. An exact integer takes only the addition and the last clamp.

    To a float type, the rounding is to nearest even in either mode. bf16 flushes subnormals.
    """
    if v.dtype == dtype.numpy and zero_point is None:
        return v.copy()
    if dtype is DataType.bf16:
        return _to_bf16(f32(v))
    if not dtype.is_integer:
        return f32(v).astype(dtype.numpy)
    lowest, highest = dtype.range
    whole = v.astype(np.float64)
    if not is_integer(v):
        whole = np.clip(whole, S32_MIN, LARGEST_S32_IN_F32)
        whole = np.floor(whole) if round_mode is RoundMode.down else np.rint(whole)
    if zero_point is not None:
        whole = whole + zero_point
    return np.where(np.isnan(whole), lowest, np.clip(whole, lowest, highest)).astype(dtype.numpy)


def _to_bf16(v: Array) -> Array:
    bits = v.view(np.uint32).astype(np.int64)
    top = bits >> 16
    rounded = (bits + 0x7FFF + (top & 1)) >> 16
    is_subnormal = (bits & 0x7F800000) == 0
    result = np.select([np.isnan(v), is_subnormal], [top | 0x40, top & 0x8000], rounded)
    return result.astype(np.uint16).view(DataType.bf16.numpy)
