"""The checks of operands that several operators share."""

from pyonednn.base.errors import invalid
from pyonednn.onnx.graph import Array


def integers(array: Array) -> list[int]:
    if array.size and array.dtype.kind not in "iu":
        raise invalid("a parameter", array, "integers")
    return [int(number) for number in array.reshape(-1)]


def check_alike(*arrays: Array) -> None:
    if len({array.dtype for array in arrays}) > 1:
        raise invalid("the inputs' types", [str(array.dtype) for array in arrays], "one type")
