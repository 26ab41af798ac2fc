"""Tensors: `MemoryDesc` describes one, `Memory` owns one, and `as_array` views any."""

from __future__ import annotations

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from pyonednn.base import buffers
from pyonednn.base.errors import InvalidArguments, invalid
from pyonednn.base.exporting import public
from pyonednn.base.parsing import is_sequence, parse_sizes
from pyonednn.base.sizes import MAX_DIM, Size, estimate, is_several
from pyonednn.values import dlpack, layouts
from pyonednn.values.data_types import DataType
from pyonednn.values.layouts import MAX_RANK, Factors, Format
from pyonednn.values.value import Value, reduce_to

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray

MAX_BYTES = 2**47 - 1  # all of a process's address space

_COPY_ADVICE = "pass a copy, such as np.ascontiguousarray(x)"


class PackedLayout(ABC):
    """An opaque layout of weights that one implementation chose. Subclasses are hashable values."""

    @property
    @abstractmethod
    def size(self) -> Size:
        """Bytes, with padding and anything stored beside the weights."""

    @abstractmethod
    def holds(self, dims: tuple[Size, ...], dtype: str) -> bool:
        """Whether it was made for weights of these dims, and keeps every value of this type."""

    @abstractmethod
    def to_numpy(self, memory: Memory) -> NDArray[Any]:
        """The logical weights that `memory` holds, as a new array."""

    @abstractmethod
    def __str__(self) -> str:
        """A short name, for messages."""


@public
class MemoryDesc(Value):
    """A tensor's logical dims, data type and layout.

    `layout` is a oneDNN tag, strides in elements, or "any" to let a primitive choose; left out,
    it is row-major. Descs compare by meaning: a tag equals its strides, and the strides of size-1
    axes do not count. So two equal descs may still differ in `like`, which keeps the axis order
    that each was made with: resolve `like` before using a desc as a cache key.

    In a model's plan, dims and strides may be open sizes.

    Limits: 1 to 12 dims, each below 2**31, and fewer than 2**47 bytes.
    """

    dims: tuple[Size, ...]
    dtype: DataType
    layout: str | tuple[Size, ...] | PackedLayout
    size: Size
    """Bytes from the first element to the end of the last, padding included; 0 for "any"."""
    strides: tuple[Size, ...] | None
    """In elements. None for a blocked or packed layout, and for "any"."""
    _factors: Factors | None

    def __init__(
        self,
        dims: Sequence[Size],
        dtype: DTypeLike,
        layout: str | Sequence[Size] | PackedLayout | None = None,
    ) -> None:
        if not is_sequence(dims) or not 1 <= len(dims) <= MAX_RANK:
            raise invalid("dims", dims, f"a tuple of 1 to {MAX_RANK} integers")
        dims = parse_sizes("dims", dims, 0, MAX_DIM)
        data_type = DataType.of(dtype)
        if layout is None:
            layout = layouts.LETTERS[: len(dims)]
        elif isinstance(layout, str):
            layout = str(layout)
        elif not isinstance(layout, PackedLayout):
            layout = _parse_strides(layout, len(dims))
        meaning, size, strides, factors = _lay_out(dims, data_type, layout)
        self._freeze(
            (dims, data_type, meaning),
            dims=dims,
            dtype=data_type,
            layout=layout,
            size=size,
            strides=strides,
            _factors=factors,
        )

    @staticmethod
    def of(tensor: object, name: str = "tensor") -> MemoryDesc:
        """Describes a `Memory`, a NumPy array or a DLPack object. Errors call it `name`."""
        if isinstance(tensor, Memory):
            return tensor.desc
        array = as_array(tensor, name)
        dtype = DataType.of(array.dtype, f"{name}'s dtype")
        strides = []
        for dim, byte_stride in zip(array.shape, array.strides, strict=True):
            stride, rest = divmod(byte_stride, dtype.size)
            if rest or not 0 <= stride <= MAX_BYTES:
                if dim > 1 and array.size:
                    expected = f"multiples of {dtype.size} that are not negative; {_COPY_ADVICE}"
                    raise invalid(f"{name}'s strides in bytes", array.strides, expected)
                stride = 0  # It addresses nothing.
            strides.append(stride)
        try:
            return MemoryDesc(array.shape, dtype, strides)
        except InvalidArguments as error:
            raise InvalidArguments(f"{name}'s {error}") from None

    @property
    def ndim(self) -> int:
        return len(self.dims)

    @property
    def is_any(self) -> bool:
        return self.layout == "any"

    @property
    def packed(self) -> PackedLayout | None:
        return self.layout if isinstance(self.layout, PackedLayout) else None

    @property
    def factors(self) -> Factors:
        """Per logical dim, (extent, stride in elements) from outermost to innermost.

        An unblocked dim has one entry, and a dim's extents multiply to its padded size.
        """
        if self._factors is None:
            raise invalid("layout", str(self.layout), "a tag or strides")
        return self._factors

    @property
    def padded_dims(self) -> tuple[Size, ...]:
        """The dims, each blocked one rounded up to whole blocks."""
        return layouts.padded_dims(self.factors)

    @property
    def format(self) -> Format:
        """The axis order and the blocks."""
        if isinstance(self.layout, tuple):
            return layouts.infer_format(
                *(tuple(map(estimate, n)) for n in (self.dims, self.layout))
            )
        if isinstance(self.layout, PackedLayout) or self.is_any:
            raise invalid("layout", str(self.layout), "a tag or strides")
        return layouts.parse_tag(self.layout, self.ndim)

    @property
    def overlaps_itself(self) -> bool:
        """Whether two elements may share an address, which rules the tensor out as an output."""
        return isinstance(self.layout, tuple) and layouts.may_overlap(self.factors)

    def like(
        self, dims: Sequence[Size] | None = None, dtype: DTypeLike | None = None
    ) -> MemoryDesc:
        """A dense desc with this one's axis order and blocks. "any" stays "any"."""
        return MemoryDesc(
            self.dims if dims is None else dims,
            self.dtype if dtype is None else dtype,
            self.layout if isinstance(self.layout, str) else self.format.tag,
        )

    def _arguments(self) -> dict[str, Any]:
        return {"dims": self.dims, "dtype": self.dtype, "layout": self.layout}

    def __reduce__(self) -> tuple[Any, ...]:
        if self.packed is not None:
            raise InvalidArguments(
                f"cannot pickle packed weights ({self}), whose layout suits one CPU only: "
                "pickle the plain weights, and reorder them after loading"
            )
        return super().__reduce__()

    def __repr__(self) -> str:
        layout = repr(self.layout) if self.packed is None else f"<{self.packed}>"
        return f"MemoryDesc({self.dims}, {self.dtype!r}, {layout})"

    def __str__(self) -> str:
        layout = str(self.layout)
        if isinstance(self.layout, tuple):
            dense = self.like()
            layout = str(dense.layout) if dense == self else f"strides {layout}"
        return f"{'x'.join(map(str, self.dims))} {self.dtype} {layout}"


@functools.lru_cache(maxsize=256)
def _lay_out(
    dims: tuple[Size, ...], dtype: DataType, layout: str | tuple[Size, ...] | PackedLayout
) -> tuple[Hashable, Size, tuple[Size, ...] | None, Factors | None]:
    """What a layout means for equality, and its size, strides and factors."""
    factors: Factors | None = None
    strides: tuple[Size, ...] | None = None
    blocks: tuple[tuple[int, int], ...] = ()
    meaning: Hashable = layout
    size: Size = 0
    if isinstance(layout, PackedLayout):
        if not layout.holds(dims, dtype):
            got = (dims, dtype)
            raise invalid(
                "dims and dtype", got, f"those of the weights that {layout} was chosen for"
            )
        size = layout.size
    elif isinstance(layout, tuple):
        strides, factors = layout, tuple([(pair,) for pair in zip(dims, layout, strict=True)])
    elif layout != "any":
        dense = layouts.parse_tag(layout, len(dims))
        factors, blocks = dense.factors(dims), dense.blocks
        strides = None if blocks else tuple([dim[0][1] for dim in factors])
    if factors is not None:
        size = layouts.span(factors) * dtype.size
        meaning = blocks, tuple([s if size and is_several(e) else 0 for (e, s), *_ in factors])
    # Broadcast and empty tensors take few bytes, but their indices must stay in range too.
    if size > MAX_BYTES or math.prod(filter(None, dims)) * dtype.size > MAX_BYTES:
        raise invalid("dims", dims, f"fewer than 2**47 bytes of {dtype} in layout {layout}")
    return meaning, size, strides, factors


def _parse_strides(strides: Any, rank: int) -> tuple[Size, ...]:
    if not is_sequence(strides) or len(strides) != rank:
        raise invalid("layout", strides, f"'any', a tag such as nhwc, or {rank} strides")
    if any(isinstance(stride, (int, np.integer)) and stride < 0 for stride in strides):
        raise invalid("strides", strides, f"none that is negative; {_COPY_ADVICE}")
    return parse_sizes("strides", strides, 0, MAX_BYTES)


@public
class Memory:
    """A zeroed, 64-byte aligned buffer in any layout, packed weights included."""

    __slots__ = ("__weakref__", "_buffer", "_desc")

    def __init__(self, desc: MemoryDesc) -> None:
        if not isinstance(desc, MemoryDesc):
            raise invalid("desc", desc, "a MemoryDesc")
        if desc.is_any:
            raise invalid("desc", desc, "a definite layout, such as a primitive descriptor chose")
        self._desc = desc
        self._buffer = buffers.allocate(desc.size)

    @staticmethod
    def _on(buffer: NDArray[np.uint8], desc: MemoryDesc) -> Memory:
        """On `desc.size` bytes that the caller has zeroed and aligned."""
        memory = Memory.__new__(Memory)
        memory._desc, memory._buffer = desc, buffer
        return memory

    @property
    def desc(self) -> MemoryDesc:
        return self._desc

    def numpy(self) -> NDArray[Any]:
        """The logical array: a view of a plain or strided layout, else a read-only copy."""
        desc = self._desc
        if desc.strides is not None:
            return self._factored()
        if desc.packed is not None:
            copy = desc.packed.to_numpy(self)
        else:
            copy = self._factored().copy().reshape(desc.padded_dims)[tuple(map(slice, desc.dims))]
        copy.flags.writeable = False  # A write would be lost in silence.
        return copy

    def _factored(self) -> NDArray[Any]:
        """A view with one axis for each of the layout's factors."""
        desc = self._desc
        extents, strides = zip(*(factor for dim in desc.factors for factor in dim), strict=True)
        byte_strides = [stride * desc.dtype.size if desc.size else 0 for stride in strides]
        return np.ndarray(extents, desc.dtype.numpy, self._buffer, strides=byte_strides)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(as_array(self) if copy is False else self.numpy(), dtype, copy=copy)

    def __dlpack__(self, **options: Any) -> Any:
        if self._desc.strides is None:
            raise BufferError(f"DLPack cannot describe {self._desc}: reorder it to a plain layout")
        return dlpack.export_array(self.numpy(), **options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.CPU_DEVICE

    def __reduce__(self) -> tuple[Any, ...]:
        return (*reduce_to(Memory, {"desc": self._desc}), self._buffer)

    def __setstate__(self, content: NDArray[np.uint8]) -> None:
        self._buffer[:] = content

    def __repr__(self) -> str:
        return f"Memory({self._desc!r})"


def as_array(tensor: object, name: str = "tensor") -> NDArray[Any]:
    """A NumPy view of a tensor, never a copy. Errors call it `name`."""
    if isinstance(tensor, np.ndarray):
        return tensor
    if isinstance(tensor, Memory):
        if tensor.desc.strides is None:
            raise invalid(name, tensor, "a layout that strides describe; its .numpy() is a copy")
        return tensor.numpy()
    if not hasattr(tensor, "__dlpack__"):
        raise invalid(name, tensor, "a Memory, a NumPy array or a DLPack object")
    try:
        return dlpack.import_array(tensor)
    except MemoryError:
        raise
    except Exception as error:  # Each library refuses with an exception of its own choosing.
        raise InvalidArguments(
            f"{name}: cannot view this {type(tensor).__name__} as a CPU tensor: {error}"
        ) from error
