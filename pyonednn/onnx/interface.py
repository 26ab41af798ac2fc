"""A model's inputs and outputs as its callers see them, and the check of their feeds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pyonednn.base.errors import InvalidArguments, invalid
from pyonednn.onnx.graph import Array
from pyonednn.onnx.load.messages import TYPES, element_type, pb, tensor_type
from pyonednn.values.memory import as_array


@dataclass
class NodeArg:
    """An input or output, as ONNX Runtime describes it. A dynamic dim is its name, or None."""

    name: str
    type: str
    shape: list[int | str | None]

    @staticmethod
    def of_output(info: pb.ValueInfoProto) -> "NodeArg":
        """An output needs only its name, which is how people expose a tensor inside a model."""
        if info.type.WhichOneof("value") is None:
            return NodeArg(info.name, "tensor(undefined)", [])
        return Port.of(info).described()


class Port(NamedTuple):
    """An input or output as the model declares it. Without `dims`, any rank will do."""

    name: str
    dtype: np.dtype[Any]
    dims: tuple[int | str | None, ...] | None

    @staticmethod
    def of(info: pb.ValueInfoProto) -> "Port":
        tensor = tensor_type(info)
        dims = tuple(
            dim.dim_value
            if dim.HasField("dim_value") and dim.dim_value >= 0
            else dim.dim_param or None
            for dim in tensor.shape.dim
        )
        return Port(
            info.name, element_type(tensor.elem_type), dims if tensor.HasField("shape") else None
        )

    @property
    def static_shape(self) -> tuple[int, ...] | None:
        shape = tuple(dim for dim in self.dims or () if isinstance(dim, int))
        return shape if shape == self.dims else None

    def described(self) -> NodeArg:
        return NodeArg(self.name, f"tensor({TYPES[self.dtype][0]})", list(self.dims or ()))

    def checked(self, feed: object) -> Array:
        """`feed` as an array. Python's own numbers are converted, and nothing else is."""
        label = f"feeds[{self.name!r}]"
        if isinstance(feed, (list, tuple, int, float)) and not isinstance(feed, np.generic):
            try:
                feed = _converted(feed, self.dtype)
            except (ValueError, TypeError, ArithmeticError):
                raise invalid(label, feed, f"an array of {self.dtype}") from None
        array = np.asarray(feed) if isinstance(feed, np.generic) else as_array(feed, label)
        if array.dtype != self.dtype:
            raise InvalidArguments(f"{label}: got dtype {array.dtype}, expected {self.dtype}")
        if self.dims is not None and not _fits(array.shape, self.dims):
            raise InvalidArguments(f"{label}: got shape {array.shape}, expected {self.dims}")
        return array


def _converted(numbers: object, dtype: np.dtype[Any]) -> Array:
    """NumPy alone would cut fractions off, wrap the arrays in a list, and read None as NaN."""
    given = np.array(numbers)
    if given.dtype.kind not in "biuf":
        raise TypeError("not numbers")
    with np.errstate(all="raise", under="ignore"):
        array = given.astype(dtype)
    if dtype.kind != "f" and (array != given).any():
        raise ValueError("not exact")
    return array


def _fits(shape: tuple[int, ...], dims: tuple[int | str | None, ...]) -> bool:
    return shape == dims or (
        len(shape) == len(dims)
        and all(a == b or not isinstance(b, int) for a, b in zip(shape, dims, strict=True))
    )


def checked_feeds(feeds: object, inputs: Sequence[Port]) -> list[Array]:
    """An array for each of `inputs`."""
    names = [port.name for port in inputs]
    if not isinstance(feeds, Mapping):
        raise invalid("feeds", feeds, f"a dict with the keys {names}")
    if feeds.keys() != set(names):
        raise invalid("feeds' keys", list(feeds), f"the model's inputs, {names}")
    return [port.checked(feeds[port.name]) for port in inputs]
