"""Integer divisions that Python has no operator for."""


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def round_up(a: int, multiple: int) -> int:
    return ceil_div(a, multiple) * multiple


def truncating_div(a: int, b: int) -> int:
    """Rounds toward zero, as C does. `b` is positive."""
    return a // b if a >= 0 else ceil_div(a, b)
