"""What a call looks its primitive up by: far quicker to make and to hash than a `MemoryDesc`."""

from typing import Any, TypeAlias

import numpy as np

from pyonednn.functional.interop import Array
from pyonednn.values.data_types import DataType
from pyonednn.values.memory import MemoryDesc

CACHED_PRIMITIVES = 256

Form: TypeAlias = tuple[tuple[int, ...], tuple[int, ...], np.dtype[Any]]
"""An array's shape, strides in bytes and type."""


def form_of(array: Array) -> Form:
    return array.shape, array.strides, array.dtype


def desc_of(form: Form, name: str) -> MemoryDesc:
    shape, strides, dtype = form
    data_type = DataType.of(dtype, f"{name}'s dtype")
    # An addressable array's stride is negative or odd only where it addresses nothing.
    return MemoryDesc(shape, data_type, [abs(stride) // data_type.size for stride in strides])
