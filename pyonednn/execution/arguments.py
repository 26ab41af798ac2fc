"""A primitive's run-time arguments, declared once, as data.

The native binder (src/bind/argument.cpp) checks every call against these declarations. What it
cannot take as it comes, it passes through the argument's `view`; if it cannot take that either,
it raises the argument's `error`. So a usual call runs no Python from here.
"""

import ctypes
import math
from collections.abc import Iterator, Mapping
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any, ClassVar, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pyonednn.base import buffers
from pyonednn.base.errors import InvalidArguments, invalid
from pyonednn.values.attributes import PrimitiveAttr
from pyonednn.values.data_types import DataType
from pyonednn.values.memory import Memory, MemoryDesc, as_array
from pyonednn.values.post_ops import BinaryOp

_F32_OVERFLOW = float.fromhex("0x1.ffffffp127")  # The least magnitude that rounds to infinity.


@dataclass(frozen=True)
class _Passed:
    """Where a call has it: `keyword`, `keyword[key]`, or one `part` of a pair there."""

    keyword: str
    _: KW_ONLY
    key: str | int | None = None
    part: int | None = None

    @property
    def name(self) -> str:
        """What a schedule calls its buffer."""
        name = self.keyword if self.key is None else f"{self.keyword}.{self.key}"
        return f"{name}.shift" if self.part else name

    @property
    def label(self) -> str:
        """What an error calls it."""
        return self.keyword + "".join(f"[{i!r}]" for i in (self.key, self.part) if i is not None)


@dataclass(frozen=True)
class Tensor(_Passed):
    """An input, or an output, which is allocated if it is left out."""

    kind: ClassVar[str] = "tensor"

    desc: MemoryDesc
    _: KW_ONLY
    output: bool = False
    in_place: tuple[str, ...] = ()
    """The inputs, by name, that this output may be, if their elements lie alike."""
    accumulates: bool = False
    """The output is read too, by a `sum` post-op, so it must be passed."""
    flat: bool = False
    """A 1-D array will do for it."""
    hint: str = ""
    """Advice that ends an error about its shape."""

    @property
    def nbytes(self) -> int:
        return self.desc.size

    def view(self, value: object) -> object:
        """`value` as a NumPy array of the same memory, if it can be one."""
        if value is None:
            return self._allocate() if self.output and not self.accumulates else None
        if isinstance(value, Memory) and None in (value.desc.strides, self.desc.strides):
            return value
        array = as_array(value, self.label)
        if self.flat and array.ndim <= 1 and array.size == math.prod(self.desc.dims):
            return array.reshape(self.desc.dims)
        return array

    def error(self, value: Memory | NDArray[Any] | None) -> InvalidArguments:
        """Why `value` does not fit, and what to do about it."""
        return InvalidArguments(f"{self.label}: {self._fault(value)}")

    def _fault(self, value: Memory | NDArray[Any] | None) -> str:
        desc = self.desc
        if value is None:
            why = "; the sum post-op reads the residual from it" if self.accumulates else ""
            return f"missing, expected a tensor of {desc}{why}"

        got: Any = value.desc if isinstance(value, Memory) else value
        shape = got.dims if isinstance(value, Memory) else got.shape
        if shape != desc.dims:
            return f"got shape {shape}, expected {desc.dims}{self._shape_advice(shape)}"
        if got.dtype != (desc.dtype if isinstance(value, Memory) else desc.dtype.numpy):
            expected = f"{desc.dtype} ({desc.dtype.numpy})"
            return (
                f"got dtype {got.dtype}, expected {expected}; convert it, or describe it as it is"
            )
        if self.output and not isinstance(value, Memory) and not value.flags.writeable:
            return "got a read-only array, expected a writable one"

        wanted = f"pd.{self.keyword}_desc" if self.key is None else repr(desc)
        mend = f"pass Memory({wanted})" if self.output else f"pass reorder(tensor, {wanted})"
        if isinstance(value, Memory):
            why = ", which was packed for another descriptor" if got.packed else ""
            return f"got a Memory of {got}{why}, expected {desc}; {mend}"
        if desc.strides is None:
            return f"got an array, expected a Memory of {desc}; {mend}"
        return (
            f"got strides of {got.strides} bytes, expected {self._byte_strides} for {desc}; "
            f"{mend}, or make the primitive descriptor from MemoryDesc.of(tensor)"
        )

    def _shape_advice(self, shape: tuple[int, ...]) -> str:
        dims = self.desc.dims
        if len(dims) > 2 and shape == (dims[0], *dims[2:], dims[1]):
            axes = (0, len(dims) - 1, *range(1, len(dims) - 1))
            return f"; shapes are logical, so pass a channels-last array as a.transpose{axes}"
        return f"; {self.hint}" if self.hint else ""

    def _allocate(self) -> Memory | NDArray[Any]:
        desc = self.desc
        if desc.strides is None:
            return Memory(desc)
        # Unlike a Memory it is not zeroed, which would be a second pass over every output.
        storage = np.empty(desc.size + buffers.CACHE_LINE, np.uint8)
        start = -ctypes.addressof(ctypes.c_char.from_buffer(storage.data)) % buffers.CACHE_LINE
        return np.ndarray(desc.dims, desc.dtype.numpy, storage, start, self._byte_strides)

    @cached_property
    def _byte_strides(self) -> tuple[int, ...]:
        desc = self.desc
        return tuple(stride * desc.dtype.size if desc.size else 0 for stride in desc.strides or ())


@dataclass(frozen=True)
class _Numbers(_Passed):
    """A number, a sequence or a 1-D array. A contiguous array of `dtype` is used in place."""

    dtype: ClassVar[DataType]

    count: int

    @property
    def nbytes(self) -> int:
        return self.count * self.dtype.size

    @property
    def expected(self) -> str:
        """What each value must be."""
        raise NotImplementedError

    def _convertible(self, values: NDArray[np.float64]) -> NDArray[np.bool_]:
        raise NotImplementedError

    def view(self, value: Any) -> NDArray[Any] | None:
        """`value` as a contiguous array of `dtype`."""
        if value is None:
            return None
        try:
            array = np.asarray(
                as_array(value, self.label) if hasattr(value, "__dlpack__") else value
            )
        except (TypeError, ValueError, OverflowError):
            array = np.asarray(None)
        is_real = array.dtype.kind in "iuf" or array.dtype.name == "bfloat16"
        if not is_real or array.ndim > 1:
            raise invalid(self.label, value, f"a number or a 1-D array; each {self.expected}")
        if array.size != self.count:
            raise InvalidArguments(
                f"{self.label}: got {array.size} values, expected {self.count} for its mask in attr"
            )
        if array.dtype != self.dtype.numpy and not self._convertible(array.astype(float)).all():
            raise self.error(array)
        return np.ascontiguousarray(array, self.dtype.numpy)

    def error(self, value: NDArray[Any] | None) -> InvalidArguments:
        """Names the first value that does not fit."""
        if value is None:
            return InvalidArguments(f"{self.label}: missing, though attr has a mask for it")
        values = value.reshape(-1)
        index = int(np.argmin(self._convertible(values.astype(float))))
        label = f"{self.label}[{index}]" if self.count > 1 else self.label
        return invalid(label, values[index].item(), self.expected)


@dataclass(frozen=True)
class Scales(_Numbers):
    """`count` finite f32 values. Those that divide cannot be 0."""

    kind: ClassVar[str] = "scales"
    dtype: ClassVar[DataType] = DataType.f32

    divides: bool = False

    @property
    def expected(self) -> str:
        """What each value must be."""
        return f"a finite f32{' other than 0' if self.divides else ''}"

    def _convertible(self, values: NDArray[np.float64]) -> NDArray[np.bool_]:
        finite: NDArray[np.bool_] = np.abs(values) < _F32_OVERFLOW
        return finite & (values != 0) if self.divides else finite


@dataclass(frozen=True)
class ZeroPoints(_Numbers):
    """`count` s32 values from `lo` to `hi`."""

    kind: ClassVar[str] = "zero_points"
    dtype: ClassVar[DataType] = DataType.s32

    lo: int
    hi: int

    @property
    def expected(self) -> str:
        """What each value must be."""
        return f"an integer from {self.lo} to {self.hi}"

    def _convertible(self, values: NDArray[np.float64]) -> NDArray[np.bool_]:
        whole: NDArray[np.bool_] = values == np.floor(values)
        return whole & (self.lo <= values) & (values <= self.hi)


@dataclass(frozen=True)
class UserScratchpad(_Passed):
    """Any contiguous, writable buffer of at least `nbytes`."""

    kind: ClassVar[str] = "scratchpad"

    nbytes: int

    def view(self, value: Any) -> object:
        """`value` as a NumPy array of the same memory, if it can be one."""
        if value is None or isinstance(value, np.ndarray):
            return value
        if isinstance(value, Memory):
            if value.desc.packed is not None:  # Kernels take counts and offsets from those bytes.
                raise invalid(self.label, value, "a buffer that holds no packed weights")
            return value._buffer
        if hasattr(value, "__dlpack__"):
            return as_array(value, self.label)
        try:
            return np.asarray(memoryview(value))
        except (TypeError, ValueError, BufferError):
            raise invalid(self.label, value, "a buffer, such as a bytearray") from None

    def error(self, value: NDArray[Any] | None) -> InvalidArguments:
        """Why `value` will not do."""
        if value is None:
            got = "missing, though attr has scratchpad_mode='user'"
        elif value.dtype.hasobject:
            got = "got an array of Python objects"
        elif not value.flags.writeable:
            got = "got a read-only buffer"
        elif not value.flags.forc:
            got = "got a buffer that is not contiguous"
        else:
            got = f"got {value.nbytes} bytes"
        return InvalidArguments(
            f"{self.label}: {got}, expected a contiguous, writable buffer of at least "
            f"{self.nbytes} bytes, such as Memory(pd.scratchpad_desc)"
        )


Argument: TypeAlias = Tensor | Scales | ZeroPoints | UserScratchpad


def attr_arguments(
    attr: PrimitiveAttr, descs: Mapping[str, MemoryDesc], dst: str = "dst"
) -> Iterator[Argument]:
    """The scales, zero points and post-op operands that `attr` calls for. `dst` is the result."""

    def count(name: str, mask: int) -> int:
        return math.prod(dim for axis, dim in enumerate(descs[name].dims) if mask >> axis & 1)

    for name, mask in attr.scales.items():
        yield Scales("scales", count(name, mask), divides=name == dst, key=name)
    for name, mask in attr.zero_points.items():
        dtype = descs[name].dtype
        lo, hi = (dtype if dtype.is_integer else DataType.s32).range
        yield ZeroPoints("zero_points", count(name, mask), int(lo), int(hi), key=name)
    if not attr.post_ops:
        return
    for position, operands in enumerate(attr.post_ops.operand_descs(descs[dst])):
        is_binary = isinstance(attr.post_ops[position], BinaryOp)
        for part, desc in enumerate(operands):
            flat = not is_binary and sum(dim != 1 for dim in desc.dims) <= 1
            half = part if len(operands) > 1 else None
            yield Tensor("post_ops", desc, key=position, part=half, flat=flat)
