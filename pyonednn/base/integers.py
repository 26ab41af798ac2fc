"""Integer divisions that Python has no operator for. They take open sizes too."""

from pyonednn.base.sizes import Size


def ceil_div(a: Size, b: Size) -> Size:
    """`b` is positive."""
    return (a + (b - 1)) // b


def round_up(a: Size, multiple: Size) -> Size:
    return ceil_div(a, multiple) * multiple


def truncating_div(a: Size, b: int) -> Size:
    """Rounds toward zero, as C does. `b` is positive."""
    return a // b if a >= 0 else ceil_div(a, b)
