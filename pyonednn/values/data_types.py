"""The element types of tensors, and their NumPy counterparts."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from pyonednn.base.errors import invalid
from pyonednn.base.exporting import public
from pyonednn.base.parsing import S32_MAX, S32_MIN, Choice

_NUMPY_NAMES = {
    "f32": "float32",
    "bf16": "bfloat16",
    "f16": "float16",
    "s32": "int32",
    "s8": "int8",
    "u8": "uint8",
}
_RANGES: dict[str, tuple[float, float]] = {
    "f32": (-float.fromhex("0x1.fffffep127"), float.fromhex("0x1.fffffep127")),
    "bf16": (-float.fromhex("0x1.fep127"), float.fromhex("0x1.fep127")),
    "f16": (-65504.0, 65504.0),
    "s32": (S32_MIN, S32_MAX),
    "s8": (-128, 127),
    "u8": (0, 255),
}


@public
class DataType(Choice):
    """An element type. The digits count bits: "u8" is one byte, not NumPy's eight."""

    f32 = "f32"
    bf16 = "bf16"
    f16 = "f16"
    s32 = "s32"
    s8 = "s8"
    u8 = "u8"

    @classmethod
    def of(cls, value: object, name: str = "dtype") -> DataType:
        """The type that a string, a NumPy dtype or a NumPy scalar type stands for."""
        found = None
        if isinstance(value, str):
            found = _BY_NAME.get(value)
        elif isinstance(value, np.dtype):
            found = _BY_NAME.get(value.type.__name__) if value.isnative else None
        elif isinstance(value, type) and issubclass(value, np.generic):
            found = _BY_NAME.get(value.__name__)
        if found is None:
            raise invalid(name, value, f"one of {', '.join(cls)}, or the NumPy dtype of one")
        return found

    @cached_property
    def size(self) -> int:
        """Bytes per element."""
        return int(self.lstrip("bfsu")) // 8

    @cached_property
    def is_integer(self) -> bool:
        return self[0] in "su"

    @property
    def range(self) -> tuple[float, float]:
        """The lowest and highest finite values; ints for an integer type."""
        return _RANGES[self]

    @cached_property
    def numpy(self) -> np.dtype[Any]:
        if self is DataType.bf16:
            import ml_dtypes  # Only those who use bf16 pay for this import.

            bfloat16: type[np.generic] = ml_dtypes.bfloat16
            return np.dtype(bfloat16)
        return np.dtype(_NUMPY_NAMES[self])


_BY_NAME = {name: member for member in DataType for name in (member.value, _NUMPY_NAMES[member])}
