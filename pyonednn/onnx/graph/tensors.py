"""What is known of a tensor before it has contents: its identity, type and quantization."""

import functools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pyonednn.base.errors import InvalidArguments, invalid
from pyonednn.base.sizes import MAX_DIM, Size, same
from pyonednn.values.memory import MAX_BYTES

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]
Shape: TypeAlias = tuple[Size, ...]

F32, S64, S32, S8, U8 = map(np.dtype, (np.float32, np.int64, np.int32, np.int8, np.uint8))
BOOL = np.dtype(bool)
BYTES = (S8, U8)


class ValueId:
    """The identity of a value: a tensor that flows between nodes. A graph keeps what it knows."""

    __slots__ = ()


class TensorType(NamedTuple):
    shape: Shape
    dtype: DType

    @property
    def nbytes(self) -> Size:
        return math.prod(self.shape, start=self.dtype.itemsize)

    def check_limits(self) -> None:
        if not all(0 <= dim <= MAX_DIM for dim in self.shape) or self.nbytes > MAX_BYTES:
            raise InvalidArguments(
                f"a tensor of {self.dtype} with the shape {self.shape} is past the limits: "
                "each dim must be from 0 to below 2**31, and the whole below 2**47 bytes"
            )


def common_type(*dtypes: DType, **_attrs: Any) -> DType:
    """The type rule of an operator whose inputs and output all have one type."""
    if len(set(dtypes)) > 1:
        raise invalid("the inputs' types", list(map(str, dtypes)), "one type")
    return dtypes[0]


def broadcast(*shapes: Shape, **_attrs: Any) -> Shape:
    """The shape rule of an operator that computes each element from those at its place."""

    def joined(a: Size, b: Size) -> Size:
        if same(a, b) or same(b, 1):
            return a
        if same(a, 1):
            return b
        if a == b:  # Before the tests for 1, so that one plan serves equal dims, 1 or not.
            return b if isinstance(b, int) else a
        if a == 1 or b == 1:
            return b if a == 1 else a
        raise InvalidArguments(f"cannot broadcast the shapes {' and '.join(map(str, shapes))}")

    if not any(shapes[1:]):
        return shapes[0]
    rank = max(map(len, shapes))
    ranked = [(1,) * (rank - len(shape)) + shape for shape in shapes]
    return tuple(functools.reduce(joined, dims) for dims in zip(*ranked, strict=True))


@dataclass(frozen=True)
class Quantization:
    """`real = (stored - zero_point) * scale`. Each is one value, or one per index of `axis`."""

    scales: tuple[float, ...]
    zero_points: tuple[int, ...]
    axis: int
    dtype: DType
    """Of what is stored."""

    @staticmethod
    def unscaled(dtype: DType) -> "Quantization":
        """The stored integers are the real values."""
        return Quantization((1.0,), (0,), 0, dtype)

    @property
    def is_per_tensor(self) -> bool:
        return len(self.scales) == len(self.zero_points) == 1

    @property
    def is_rectified(self) -> bool:
        """Whether it clamps at the real value 0, as it does where it stands for a ReLU."""
        return np.iinfo(self.dtype).min in self.zero_points

    @property
    def has_limits(self) -> bool:
        return self.is_per_tensor and 0 < self.scales[0] < 2**100

    @functools.cached_property
    def limits(self) -> tuple[float, float]:
        """The lowest and the highest real value, if it `has_limits`."""
        stored, scale = np.iinfo(self.dtype), np.float32(self.scales[0])
        low, high = (np.float32(end - self.zero_points[0]) for end in (stored.min, stored.max))
        return float(low * scale), float(high * scale)
