"""Integer divisions that Python has no operator for. They take open sizes too."""

from typing import overload

from pyonednn.base.sizes import Size


@overload
def ceil_div(a: int, b: int) -> int: ...
@overload
def ceil_div(a: Size, b: Size) -> Size: ...
def ceil_div(a: Size, b: Size) -> Size:
    """`b` is positive."""
    return (a + b - 1) // b


@overload
def round_up(a: int, multiple: int) -> int: ...
@overload
def round_up(a: Size, multiple: Size) -> Size: ...
def round_up(a: Size, multiple: Size) -> Size:
    return ceil_div(a, multiple) * multiple


@overload
def truncating_div(a: int, b: int) -> int: ...
@overload
def truncating_div(a: Size, b: int) -> Size: ...
def truncating_div(a: Size, b: int) -> Size:
    """Rounds toward zero, as C does. `b` is positive."""
    return a // b if a >= 0 else ceil_div(a, b)
