"""DLPack in and out of NumPy, with bf16, which NumPy itself neither imports nor exports.

A bf16 tensor passes through NumPy as uint16: whoever holds an unconsumed capsule owns the
description in it, so its type code can be changed on the way. The data is never touched.
"""

from __future__ import annotations

import ctypes
from typing import TYPE_CHECKING, Any

import numpy as np

from pyonednn.values.data_types import DataType

if TYPE_CHECKING:
    from numpy.typing import NDArray

CPU_DEVICE = (1, 0)
_UINT, _BFLOAT = 1, 4  # DLDataTypeCode


class _Tensor(ctypes.Structure):
    """The start of a DLTensor, which also opens a DLManagedTensor."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
    )


class _VersionedTensor(ctypes.Structure):
    """The start of a DLManagedTensorVersioned of major version 1."""

    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("manager_ctx", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _relabel(capsule: object, old: int, new: int) -> bool:
    """Changes the type code of a 16-bit tensor, if it is `old`."""
    name = _capsule_name(capsule)
    address = _capsule_pointer(capsule, name)
    if name == b"dltensor":
        tensor = _Tensor.from_address(address)
    elif name == b"dltensor_versioned" and _VersionedTensor.from_address(address).version[0] == 1:
        tensor = _VersionedTensor.from_address(address).tensor
    else:
        return False
    if (tensor.code, tensor.bits) != (old, 16):
        return False
    tensor.code = new
    return True


class _Bf16AsUint16:
    """Stands between a producer and NumPy."""

    def __init__(self, producer: Any) -> None:
        self.producer = producer
        self.was_bf16 = False
        self.was_unversioned = False

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self.producer.__dlpack__(**options)
        self.was_bf16 = _relabel(capsule, _BFLOAT, _UINT)
        self.was_unversioned = _capsule_name(capsule) == b"dltensor"
        return capsule


class _Writable:
    """Offers an array's data as writable, and keeps the array alive."""

    def __init__(self, array: NDArray[Any]) -> None:
        self.array = array
        self.__array_interface__ = array.__array_interface__ | {"data": (array.ctypes.data, False)}


def import_array(producer: object) -> NDArray[Any]:
    """A view of a DLPack object's data."""
    # PyTorch may keep a negation as a flag beside the data, and its export drops the flag.
    if getattr(producer, "is_neg", bool)():
        raise BufferError("its memory holds its negation: pass tensor.resolve_neg()")
    adapter = _Bf16AsUint16(producer)
    array = np.from_dlpack(adapter)
    if array.flags.owndata and array.size:  # NumPy puts new memory in place of a null pointer.
        raise BufferError("it has no memory: pass a copy of it")
    if adapter.was_unversioned:
        # Before version 1 there is no read-only flag. NumPy assumes it, which would bar every
        # tensor of such a library from being an output.
        array = np.asarray(_Writable(array))
    return array.view(DataType.bf16.numpy) if adapter.was_bf16 else array


def export_array(array: NDArray[Any], **options: Any) -> Any:
    """`array.__dlpack__(**options)`."""
    if DataType.of(array.dtype) is not DataType.bf16:
        return array.__dlpack__(**options)
    capsule = array.view(np.uint16).__dlpack__(**options)
    _relabel(capsule, _UINT, _BFLOAT)
    return capsule
