"""The checks that turn a caller's arguments into plain values."""

import math
import numbers
import operator
import struct
from enum import StrEnum
from typing import Any, Self, TypeVar

import numpy as np

from pyonednn.base.errors import invalid
from pyonednn.base.sizes import OpenSize, Size

_Member = TypeVar("_Member", bound=StrEnum)

S32_MIN, S32_MAX = -(2**31), 2**31 - 1


class Choice(StrEnum):
    """A choice given as a string. It prints as that string, and a wrong one lists the others."""

    @classmethod
    def _respell(cls, text: str) -> str:
        """Maps another accepted spelling to a member's value."""
        return text

    @classmethod
    def _missing_(cls, value: object) -> Self:
        if isinstance(value, str):
            text = cls._respell(value)
            for member in cls:
                if member == text:
                    return member
        raise invalid(cls.__name__, value, f"one of {', '.join(cls)}")

    def __repr__(self) -> str:
        return repr(self.value)


def parse_choice(name: str, value: object, choices: type[_Member]) -> _Member:
    """The member of `choices` that `value` spells."""
    if isinstance(value, choices):
        return value
    if isinstance(value, str):
        try:
            return choices(value)
        except ValueError:
            pass
    raise invalid(name, value, f"one of {', '.join(choices)}")


def parse_int(name: str, value: Any, low: int, high: int) -> int:
    """A Python or NumPy integer in [low, high]. A bool or a float is a mistake."""
    try:
        number = operator.index(value)
    except TypeError:
        pass
    else:
        if low <= number <= high and not isinstance(value, bool):
            return number
    raise invalid(name, value, f"an integer from {low} to {high}")


def is_sequence(value: object) -> bool:
    """Whether `value` may stand for a tuple."""
    return isinstance(value, (tuple, list)) or (isinstance(value, np.ndarray) and value.ndim == 1)


def parse_size(name: str, value: Any, low: int, high: int) -> Size:
    """Like `parse_int`, but a model's open size stays open."""
    if isinstance(value, OpenSize) and low <= value <= high:
        return value
    return parse_int(name, value, low, high)


def parse_sizes(name: str, values: Any, low: int, high: int) -> tuple[Size, ...]:
    """A sequence of sizes in [low, high], whose length the caller has checked."""
    for value in values:
        if type(value) is not int or not low <= value <= high:
            return tuple([parse_size(f"{name}[{i}]", v, low, high) for i, v in enumerate(values)])
    return tuple(values)


def parse_f32(name: str, value: object, *, finite: bool = True) -> float:
    """A real number, rounded to f32. NaN is never one."""
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        try:
            rounded: float = struct.unpack("<f", struct.pack("<f", float(value)))[0]
        except OverflowError:
            pass
        else:
            if math.isfinite(rounded) or (math.isinf(rounded) and not finite):
                return rounded
    raise invalid(name, value, f"a {'finite ' if finite else ''}number that f32 can hold")
