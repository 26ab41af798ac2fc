"""The operators whose outputs can often be found within their input, with no copy."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from pyonednn.base.errors import InvalidArguments, Unimplemented, invalid
from pyonednn.base.integers import ceil_div
from pyonednn.base.sizes import MAX_DIM, Size, minimum, same
from pyonednn.onnx.graph import (
    Array,
    Builder,
    Graph,
    Input,
    Layout,
    Node,
    Operator,
    Shape,
    ValueId,
    broadcast,
)
from pyonednn.onnx.operators.registry import define
from pyonednn.onnx.operators.sources import CONSTANT_OF_SHAPE, SHAPE


def _define_view(name: str, *, evaluate: Callable[..., Any], **record: Any) -> Operator:
    return define(name, evaluate=evaluate, on_sizes=evaluate, selects=True, **record)


def _reshaped_view(node: Node, graph: Graph, layout: Layout) -> list[Layout] | None:
    found = layout.reshaped(graph.shape(node.output))
    return None if found is None else [found]


def _define_reshape(name: str, rule: Callable[..., Shape], **record: Any) -> Operator:
    return _define_view(
        name,
        shape=rule,
        evaluate=lambda x, **attrs: x.reshape(rule(x.shape, **attrs)),
        reshapes=True,
        **{"view": _reshaped_view} | record,
    )


define("Identity", load=lambda b, x: x)


def _reshaped(x: Shape, *, shape: Sequence[Size], allowzero: int = 0) -> Shape:
    dims = list(shape)
    if not allowzero:
        dims = [x[axis] if axis < len(x) and dim == 0 else dim for axis, dim in enumerate(dims)]
    free = [axis for axis, dim in enumerate(dims) if dim < 0]
    total, given = math.prod(x), math.prod(dims)
    if len(free) == 1 and dims[free[0]] == -1 and given != 0:
        dims[free[0]] = total // -given
    if any(dims[axis] < 0 for axis in free) or math.prod(dims) != total:
        raise InvalidArguments(f"cannot reshape {x} to {tuple(shape)}")
    return tuple(dims)


RESHAPE = _define_reshape("Reshape", _reshaped, parameters={1: "shape"})


def _flattened(x: Shape, *, axis: int = 1) -> Shape:
    if abs(axis) > len(x):
        raise invalid("axis", axis, f"{-len(x)} to {len(x)}")
    return math.prod(x[:axis]), math.prod(x[axis:])


FLATTEN = _define_reshape("Flatten", _flattened)


def _unsqueezed(x: Shape, *, axes: Sequence[int]) -> Shape:
    rank, dims = len(x) + len(axes), iter(x)
    added = normalize_axis_tuple(axes, rank)
    return tuple(1 if axis in added else next(dims) for axis in range(rank))


UNSQUEEZE = _define_reshape("Unsqueeze", _unsqueezed, parameters={1: "axes"})


def _kept_axes(x: Shape, axes: Sequence[int]) -> list[int]:
    """Those that Squeeze leaves. With no `axes`, every dim of 1 goes."""
    if not axes:
        return [axis for axis, dim in enumerate(x) if dim != 1]
    dropped = normalize_axis_tuple(axes, len(x), allow_duplicate=True)
    if any(x[axis] != 1 for axis in dropped):
        raise InvalidArguments(f"cannot squeeze the axes {list(axes)} of {x}")
    return [axis for axis in range(len(x)) if axis not in dropped]


def _squeezed(x: Shape, *, axes: Sequence[int] = ()) -> Shape:
    return tuple(x[axis] for axis in _kept_axes(x, axes))


def _squeezed_view(node: Node, graph: Graph, layout: Layout) -> list[Layout]:
    return [layout.transposed(_kept_axes(layout.shape, node.attrs.get("axes", ())))]


_define_reshape("Squeeze", _squeezed, parameters={1: "axes"}, view=_squeezed_view)


def _load_dropout(
    b: Builder, x: ValueId, ratio_input: Input = None, training: Input = None, **_for_training: Any
) -> list[ValueId]:
    x = b.add(_DROPOUT, x, ratio=ratio_input, training=training) if training else x
    return [x, b.add(CONSTANT_OF_SHAPE, shape=b.add(SHAPE, x), value=np.array(True))]


def _dropout_shape(x: Shape, *, ratio: list[float] | None, training: list[bool]) -> Shape:
    if any(training) and (ratio is None or any(ratio)):
        raise Unimplemented("training mode is not supported")
    return x


_DROPOUT = _define_reshape("Dropout", _dropout_shape, load=_load_dropout)


def _permutation(rank: int, perm: Sequence[int] = ()) -> Sequence[int]:
    if perm and len(perm) != rank:
        raise invalid("perm", perm, f"each of the input's {rank} axes")
    return normalize_axis_tuple(perm, rank) if perm else range(rank)[::-1]


def _transposed(x: Shape, *, perm: Sequence[int] = ()) -> Shape:
    return tuple(x[axis] for axis in _permutation(len(x), perm))


def _transposed_view(node: Node, graph: Graph, layout: Layout) -> list[Layout]:
    return [layout.transposed(_permutation(len(layout.shape), **node.attrs))]


TRANSPOSE = _define_view(
    "Transpose",
    shape=_transposed,
    evaluate=lambda x, **attrs: x.transpose(_permutation(x.ndim, **attrs)),
    view=_transposed_view,
)


def _last_two_swapped(items: Sequence[Any]) -> tuple[Any, ...]:
    return (*items[:-2], *items[-2:][::-1])


TRANSPOSE_MATRICES = Operator(
    "TransposeMatrices",
    shape=_last_two_swapped,
    evaluate=lambda x: x.transpose(_last_two_swapped(range(x.ndim))),
    view=lambda node, graph, layout: [
        layout.transposed(_last_two_swapped(range(len(layout.shape))))
    ],
    selects=True,
)


def _expanded(x: Shape, *, shape: Sequence[Size]) -> Shape:
    return broadcast(x, tuple(shape))


EXPAND = _define_view(
    "Expand",
    parameters={1: "shape"},
    shape=_expanded,
    evaluate=lambda x, *, shape: np.broadcast_to(x, np.broadcast_shapes(x.shape, tuple(shape))),
    view=lambda node, graph, layout: [layout.broadcast(graph.shape(node.output))],
    broadcasts=True,
)


def _clamped(index: Size, dim: Size, low: Size, high: Size) -> Size:
    """An end of a slice. Guards, unlike a minimum, leave sizes that later rules see to be equal."""
    if isinstance(index, int) and abs(index) >= MAX_DIM:
        return high if index > 0 else low
    index = index + dim if index < 0 else index
    return high if index > high else low if index < low else index


def _ranges(
    x: Shape,
    *,
    starts: Sequence[Size],
    ends: Sequence[Size],
    axes: Sequence[int] = (),
    steps: Sequence[int] = (),
) -> dict[int, tuple[Size, Size, int]]:
    """The first index, the count and the step along each axis that is sliced."""
    axes = normalize_axis_tuple(axes or range(len(starts)), len(x))
    steps = [int(step) for step in steps] or [1] * len(starts)
    if not len(starts) == len(ends) == len(axes) == len(steps) or 0 in steps:
        raise InvalidArguments("expected as many starts as ends, axes and steps, and no step of 0")
    ranges = {}
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        dim, step = x[axis], max(-MAX_DIM, min(step, MAX_DIM))
        if step > 0:
            start = _clamped(start, dim, 0, dim)
            span = _clamped(end, dim, 0, dim) - start
        else:
            start = _clamped(start, dim, 0, dim - 1)
            span = start - _clamped(end, dim, -1, dim - 1)
        is_empty = span < 0 or same(dim, 0)
        ranges[axis] = (0, 0, 1) if is_empty else (start, ceil_div(span, abs(step)), step)
    return ranges


def _sliced(
    x: Shape,
    *,
    starts: Sequence[Size],
    ends: Sequence[Size],
    axes: Sequence[int] = (),
    steps: Sequence[int] = (),
) -> Shape:
    ranges = _ranges(x, starts=starts, ends=ends, axes=axes, steps=steps)
    return tuple(ranges[axis][1] if axis in ranges else dim for axis, dim in enumerate(x))


def _slice(x: Array, **attrs: Any) -> Any:
    for axis, (start, count, step) in _ranges(x.shape, **attrs).items():
        before = [slice(None)] * axis
        x = x[*before, start::step][*before, :count]
    return x


def _sliced_view(node: Node, graph: Graph, layout: Layout) -> list[Layout] | None:
    for axis, (start, count, step) in _ranges(layout.shape, **node.attrs).items():
        if step < 0:
            return None
        layout = layout.sliced(axis, start, count, 1 if same(count, 1) else step)
    return [layout]


SLICE = _define_view(
    "Slice",
    parameters={1: "starts", 2: "ends", 3: "axes", 4: "steps"},
    shape=_sliced,
    evaluate=_slice,
    view=_sliced_view,
)


def _load_split(
    b: Builder,
    x: ValueId,
    sizes: Input = None,
    *,
    axis: int = 0,
    split: Sequence[int] = (),
    num_outputs: int = 0,
) -> Sequence[ValueId]:
    if not b.output_count:
        raise InvalidArguments("it has no outputs")
    outputs = tuple(ValueId() for _ in range(b.output_count))
    attrs = {"axis": axis, "split": b.integers(sizes) or split, "count": len(outputs)}
    b.append(Node(_SPLIT, (x,), outputs, (b.origin,), attrs))
    return outputs


def _parts(x: Shape, *, axis: int, split: Sequence[Size], count: int) -> list[tuple[Size, Size]]:
    """The first index and the length of each."""
    total = x[normalize_axis_index(axis, len(x))]
    if split and (len(split) != count or sum(split) != total or any(n < 0 for n in split)):
        raise invalid("split", list(split), f"{count} sizes that add up to {total}")
    if split:
        ends = list(itertools.accumulate(split, initial=0))
    elif total % count == 0:
        ends = [total // count * index for index in range(count + 1)]
    else:
        ends = [minimum(ceil_div(total, count) * index, total) for index in range(count + 1)]
    return [(start, end - start) for start, end in itertools.pairwise(ends)]


def _split_view(node: Node, graph: Graph, layout: Layout) -> list[Layout]:
    parts = _parts(layout.shape, **node.attrs)
    return [layout.sliced(node.attrs["axis"], start, length) for start, length in parts]


def _split_shapes(x: Shape, *, axis: int, **attrs: Any) -> list[Shape]:
    axis = normalize_axis_index(axis, len(x))
    return [(*x[:axis], length, *x[axis + 1 :]) for _, length in _parts(x, axis=axis, **attrs)]


def _split(x: Array, **attrs: Any) -> list[Array]:
    starts = [int(start) for start, _ in _parts(x.shape, **attrs)]
    return np.split(x, starts[1:], attrs["axis"])


_SPLIT = _define_view(
    "Split", load=_load_split, shape=_split_shapes, evaluate=_split, view=_split_view
)
