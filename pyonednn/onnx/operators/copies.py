"""The operators that join or pad elements, which takes a copy."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from pyonednn.base.errors import InvalidArguments, invalid
from pyonednn.base.sizes import Size
from pyonednn.onnx.graph import Array, Builder, Input, Shape, ValueId
from pyonednn.onnx.operators.arithmetic import cast
from pyonednn.onnx.operators.registry import define


def _concatenated(first: Shape, *others: Shape, axis: int) -> Shape:
    axis = normalize_axis_index(axis, len(first))
    before, after = first[:axis], first[axis + 1 :]
    for other in others:
        if (len(other), other[:axis], other[axis + 1 :]) != (len(first), before, after):
            raise InvalidArguments(f"cannot join {first} and {other} along axis {axis}")
    return (*before, sum(part[axis] for part in (first, *others)), *after)


def _concat(*parts: Array, axis: int) -> Array:
    return np.concatenate(parts, axis)


CONCAT = define(
    "Concat", shape=_concatenated, evaluate=_concat, on_sizes=_concat, concatenates=True
)


def _tiled(x: Shape, *, repeats: Sequence[Size]) -> Shape:
    if len(repeats) != len(x):
        raise invalid("repeats", repeats, f"one for each of {len(x)} axes")
    return tuple(dim * times for dim, times in zip(x, repeats, strict=True))


define(
    "Tile",
    parameters={1: "repeats"},
    shape=_tiled,
    evaluate=lambda x, *, repeats: np.tile(x, repeats),
    selects=True,
)


def _memory_order(x: Array) -> list[int]:
    """Its axes, outermost first. Some of NumPy's functions are quick only on row-major arrays."""
    return sorted(range(x.ndim), key=lambda axis: -x.strides[axis])


def _load_pad(
    b: Builder,
    x: ValueId,
    pads_input: Input = None,
    fill: Input = None,
    axes: Input = None,
    *,
    mode: str = "constant",
    pads: Sequence[int] = (),
    value: float | None = None,
) -> ValueId:
    """Before opset 11, the widths and the fill are attributes."""
    if mode not in ("constant", "edge", "reflect", "wrap"):
        raise invalid("mode", mode, "constant, edge, reflect or wrap")
    if value is not None:
        fill = cast(b, b.constant(value), b.dtypes[x])
    return b.add(
        PAD, x, fill, pads=b.integers(pads_input) or pads, axes=b.integers(axes), mode=mode
    )


def pad_widths(
    rank: int, *, pads: Sequence[Size], axes: Sequence[int] | None, mode: str
) -> list[tuple[Size, Size]]:
    """(before, after) for every axis. A negative one takes elements away."""
    padded = range(rank) if axes is None else normalize_axis_tuple(axes, rank)
    if len(pads) != 2 * len(padded):
        raise invalid("pads", list(pads), f"two for each of {len(padded)} axes")
    widths = dict(zip(padded, zip(pads, pads[len(padded) :], strict=False), strict=True))
    return [widths.get(axis, (0, 0)) for axis in range(rank)]


def _padded(x: Shape, fill: Shape | None, **attrs: Any) -> Shape:
    widths = pad_widths(len(x), **attrs)
    return tuple(before + dim + after for dim, (before, after) in zip(x, widths, strict=True))


def _pad(x: Array, fill: Array | None, **attrs: Any) -> Any:
    order, widths = _memory_order(x), pad_widths(x.ndim, **attrs)
    if not order:
        return x
    signed = np.array([widths[axis] for axis in order])
    x, added, taken = x.transpose(order), signed.clip(min=0), (-signed).clip(min=0)
    if attrs["mode"] == "constant":
        x = _cropped(np.pad(x, added, constant_values=0 if fill is None else fill.item()), taken)
    else:
        x = np.pad(_cropped(x, taken), added, attrs["mode"])
    return x.transpose(np.argsort(order))


def _cropped(x: Array, taken: Array) -> Array:
    pairs = zip(x.shape, taken, strict=True)
    return x[tuple(slice(before, max(size - after, 0)) for size, (before, after) in pairs)]


PAD = define("Pad", load=_load_pad, dtype=lambda x, fill, **_: x, shape=_padded, evaluate=_pad)
