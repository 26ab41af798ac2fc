"""A model's inputs and outputs as its callers see them, and the check of their feeds."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pyonednn.base.errors import InvalidArguments, invalid, printable
from pyonednn.onnx.graph import Array
from pyonednn.onnx.load.messages import pb
from pyonednn.onnx.load.value_types import Container, type_name, value_type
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
    dtype: Any
    """Or a `Container`, whose tensors may have any shape."""
    dims: tuple[int | str | None, ...] | None

    @staticmethod
    def of(info: pb.ValueInfoProto) -> "Port":
        tensor = info.type.tensor_type
        dims = tuple(
            dim.dim_value
            if dim.HasField("dim_value") and dim.dim_value >= 0
            else dim.dim_param or None
            for dim in tensor.shape.dim
        )
        return Port(info.name, value_type(info.type), dims if tensor.HasField("shape") else None)

    @property
    def is_static(self) -> bool:
        return self.dims is not None and not self.open_axes(len(self.dims))

    def open_axes(self, rank: int) -> list[int]:
        """Those whose sizes a feed of this rank decides."""
        return [
            axis for axis in range(rank) if not (self.dims and isinstance(self.dims[axis], int))
        ]

    def described(self) -> NodeArg:
        return NodeArg(self.name, type_name(self.dtype), list(self.dims or ()))

    def checked(self, feed: object) -> Any:
        """`feed` as an array. Python's own numbers are converted, and nothing else is."""
        label = f"feeds['{printable(self.name)}']"
        if isinstance(self.dtype, Container):
            return self._contents(feed, label)
        if self.dtype.kind == "O":
            feed = np.array(feed, object)
            if not all(isinstance(text, str) for text in feed.flat):
                raise invalid(label, feed, "strings")
        elif isinstance(feed, (list, tuple, int, float)) and not isinstance(feed, np.generic):
            try:
                feed = _converted(feed, self.dtype)
            except (ValueError, TypeError, ArithmeticError):
                raise invalid(label, feed, f"an array of {self.dtype}") from None
        array = np.asarray(feed) if isinstance(feed, np.generic) else as_array(feed, label)
        if array.dtype != self.dtype:
            raise InvalidArguments(f"{label}: got dtype {array.dtype}, expected {self.dtype}")
        if self.dims is not None and not _fits(array.shape, self.dims):
            dims = tuple(
                dim if isinstance(dim, int | None) else printable(dim) for dim in self.dims
            )
            raise InvalidArguments(f"{label}: got shape {array.shape}, expected {dims}")
        return array

    def _contents(self, feed: object, label: str) -> Any:
        element = self._replace(dtype=self.dtype.element)
        if self.dtype.kind == "optional":
            return None if feed is None else element.checked(feed)
        if not isinstance(feed, (list, tuple)):
            raise invalid(label, feed, "a list")
        return list(map(element.checked, feed))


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


def checked_feeds(feeds: object, inputs: Sequence[Port]) -> list[Any]:
    """A value for each of `inputs`. An optional one may be left out."""
    names = [port.name for port in inputs]
    if not isinstance(feeds, Mapping):
        raise invalid("feeds", feeds, f"a dict with the keys {listed(names)}")
    if feeds.keys() != set(names):
        needed = {port.name for port in inputs if port.dtype.kind != "optional"}
        if not needed <= feeds.keys() <= set(names):
            raise invalid("feeds' keys", list(feeds), f"the model's inputs, {listed(names)}")
    return [port.checked(feeds.get(port.name)) for port in inputs]


def disagreement(inputs: Sequence[Port], shapes: Sequence[tuple[int, ...]]) -> str | None:
    """Tells of two inputs that give one named dim different sizes.

    That is no fault in itself, since exporters reuse names. But it may be why a graph refuses.
    """
    sizes: dict[str, tuple[Port, int]] = {}
    for port, shape in zip(inputs, shapes, strict=True):
        for name, size in zip(port.dims or (), shape, strict=False):
            if not isinstance(name, str):
                continue
            other, other_size = sizes.setdefault(name, (port, size))
            if other is not port and other_size != size:
                return (
                    f"the dim '{printable(name)}' is {other_size} in '{printable(other.name)}' "
                    f"but {size} in '{printable(port.name)}'"
                )
    return None


def listed(names: Iterable[str]) -> str:
    """A model's names, for a message."""
    return "[" + ", ".join(f"'{printable(name)}'" for name in names) + "]"
