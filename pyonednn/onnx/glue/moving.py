"""The operators that only move, pick or pad elements."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from pyonednn.base.errors import Unimplemented, invalid
from pyonednn.base.integers import ceil_div
from pyonednn.onnx.glue.checks import check_alike, integers
from pyonednn.onnx.graph import F32, Array


def _concat(*arrays: Array, axis: int) -> Array:
    check_alike(*arrays)
    return np.concatenate(arrays, axis)


def _gather(x: Array, indices: Array, *, axis: int = 0) -> Any:
    if indices.dtype.kind not in "iu":
        raise invalid("the indices' type", indices.dtype, "integers")
    index: list[Any] = [slice(None)] * normalize_axis_index(axis, x.ndim)
    return x[*index, indices]


def _memory_order(x: Array) -> list[int]:
    """Its axes, outermost first. Some of NumPy's functions are quick only on row-major arrays."""
    return sorted(range(x.ndim), key=lambda axis: -x.strides[axis])


def pick(x: Array, *, indices: Array, axis: int, out: Array | None = None) -> Array:
    """A Gather whose indices are a list, and known to be in range."""
    if out is None:
        out = np.empty_like(x, shape=(*x.shape[:axis], len(indices), *x.shape[axis + 1 :]))
    order = _memory_order(out)
    np.take(x.transpose(order), indices, order.index(axis), out.transpose(order), "clip")
    return out


def _reshape(x: Array, shape: Array, *, allowzero: int = 0) -> Array:
    dims = [x.shape[i] if d == 0 and not allowzero else d for i, d in enumerate(integers(shape))]
    if min(dims, default=0) < -1:
        raise invalid("shape", dims, "no dim below -1")
    return x.reshape(dims)


def _flatten(x: Array, *, axis: int = 1) -> Array:
    if abs(axis) > x.ndim:
        raise invalid("axis", axis, f"{-x.ndim} to {x.ndim}")
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


def _slice(
    x: Array, starts: Array, ends: Array, axes: Array | None = None, steps: Array | None = None
) -> Array:
    index = [slice(None)] * x.ndim
    for axis, start, end, step in zip(
        range(starts.size) if axes is None else integers(axes),
        integers(starts),
        integers(ends),
        [1] * starts.size if steps is None else integers(steps),
        strict=True,
    ):
        # Going backwards from before the start, ONNX takes the first element, and Python none.
        index[axis] = slice(max(start, -x.shape[axis]), end, step)
    return x[tuple(index)]


def _split(x: Array, sizes: Array | None, *, num_outputs: int, axis: int = 0) -> list[Array]:
    total = x.shape[axis]
    if sizes is None:
        return np.split(x, [ceil_div(total, num_outputs) * i for i in range(1, num_outputs)], axis)
    parts = integers(sizes)
    if len(parts) != num_outputs or sum(parts) != total or min(parts) < 0:
        raise invalid("split", parts, f"{num_outputs} sizes that add up to {total}")
    return np.split(x, np.cumsum(parts[:-1], dtype=int), axis)


def pad_widths(rank: int, pads: Array, axes: Array | None = None) -> list[tuple[int, int]]:
    """(before, after) for every axis."""
    widths, sizes = [(0, 0)] * rank, integers(pads)
    padded = range(rank) if axes is None else integers(axes)
    for axis, *pair in zip(padded, sizes[: len(padded)], sizes[len(padded) :], strict=True):
        widths[axis] = (pair[0], pair[1])
    return widths


def _pad(
    x: Array,
    pads: Array,
    value: Array | None = None,
    axes: Array | None = None,
    *,
    mode: Any = "constant",
) -> Any:
    widths = pad_widths(x.ndim, pads, axes)
    order = _memory_order(x)
    x, widths = x.transpose(order), [widths[axis] for axis in order]
    added = [(max(before, 0), max(after, 0)) for before, after in widths]
    if mode in ("edge", "reflect", "wrap"):
        x = np.pad(_cropped(x, widths), added, mode)
    elif mode == "constant":
        x = _cropped(np.pad(x, added, constant_values=0 if value is None else value.item()), widths)
    else:
        raise invalid("mode", mode, "constant, edge, reflect or wrap")
    return x.transpose([order.index(axis) for axis in range(x.ndim)])


def _cropped(x: Array, widths: list[tuple[int, int]]) -> Array:
    """Negative padding takes elements away."""
    pairs = zip(x.shape, widths, strict=True)
    return x[tuple(slice(max(-a, 0), max(size + min(b, 0), 0)) for size, (a, b) in pairs)]


def _constant_of_shape(shape: Array, *, value: Array | None = None) -> Array:
    fill = np.zeros((), F32) if value is None else np.reshape(value, ())
    return np.broadcast_to(fill, integers(shape))


def _dropout(x: Array, ratio: Array | None, training: Array | None) -> Array:
    if training is not None and training.item() and (ratio is None or ratio.item()):
        raise Unimplemented("training mode is not supported")
    return x


OPERATORS: dict[str, Callable[..., Any]] = {
    "Concat": _concat,
    "ConstantOfShape": _constant_of_shape,
    "Dropout": _dropout,
    "Expand": lambda x, shape: np.broadcast_to(x, np.broadcast_shapes(x.shape, integers(shape))),
    "Flatten": _flatten,
    "Gather": _gather,
    "Pad": _pad,
    "Pick": pick,
    "Reshape": _reshape,
    "Shape": lambda x, *, start=0, end=None: np.array(x.shape[start:end], np.int64),
    "Slice": _slice,
    "Split": _split,
    "Squeeze": lambda x, axes=None: np.squeeze(x, None if axes is None else tuple(integers(axes))),
    "TransposeMatrices": lambda x: x if x.ndim == 1 else x.mT,
    "Transpose": lambda x, *, perm=None: x.transpose(perm),
    "Unsqueeze": lambda x, axes: np.expand_dims(x, tuple(integers(axes))),
}
