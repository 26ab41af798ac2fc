"""A windowed operation in the form that kernels walk: as few axes as will do, then channels."""

import functools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from pyonednn.base.isa import Isa
from pyonednn.execution.schedule import ScheduleBuilder, Word
from pyonednn.planning.epilogue import Epilogue
from pyonednn.planning.staging import staged
from pyonednn.planning.view import Frame, View
from pyonednn.values.geometry import Axis
from pyonednn.values.memory import MemoryDesc


class Layer(NamedTuple):
    """Its views have one axis for each of `axes`, then channels.

    The last two of `axes` are the kernel's rows and pixels. The batch is an axis like any other.
    """

    axes: tuple[Axis, ...]
    src: View
    epilogue: Epilogue

    def frame(self, origin: Sequence[Word], channel: Word, lanes: int) -> Frame:
        rank = len(self.axes)
        return Frame((*origin, channel), rank - 2, rank - 1, rank, lanes)


@functools.lru_cache(maxsize=256)
def pointwise_axis(extent: int) -> Axis:
    return Axis(extent, extent, 1, 1, 1, 0)


@contextmanager
def open_layer(
    s: ScheduleBuilder,
    isa: Isa,
    src: MemoryDesc,
    dst: MemoryDesc,
    spatial: Sequence[Axis],
    epilogue: Epilogue,
) -> Iterator[Layer]:
    """The layer for (N, C, ...) tensors, with every axis kept. `epilogue` is on dst's axes."""
    order = (0, *range(2, src.ndim), 1)
    with staged(
        s, isa, View.of(s.buffer("src"), src), src.dims, epilogue, dst.dims, _is_walkable
    ) as (source, output):
        for name, view in (("src", source), ("dst", output.dst)):
            if view.is_gathered(1, isa.lanes):
                s.note(
                    f"{name}'s channels are not adjacent, so each task reorders its part on "
                    "the way, at up to a cycle for each element; a channels-last layout is free"
                )
        axes = (pointwise_axis(src.dims[0]), *spatial)
        yield Layer(axes, source.with_axes(order), output.map(lambda view: view.with_axes(order)))


def _is_walkable(view: View) -> bool:
    return view.is_walkable(channel=1)


def flattened(layer: Layer) -> Layer:
    """Folds the stride of one-tap axes into src, then joins those that memory lets it."""
    axes = list(layer.axes)
    strides = list(layer.src.strides)
    for i, axis in enumerate(axes):
        if axis.kernel == 1 and axis.pad_left == 0 and axis.pad_right <= 0:
            strides[i] *= axis.stride
            axes[i] = pointwise_axis(axis.output)
    src = layer.src._replace(strides=tuple(strides))
    views = [src, *layer.epilogue.views()]

    joined: list[Axis] = []
    kept: list[int | None] = []
    previous = None
    for i, axis in enumerate(axes):
        if axis == pointwise_axis(1):
            continue
        is_pointwise = axis == pointwise_axis(axis.output)
        if (
            is_pointwise
            and previous is not None
            and all(v.strides[previous] == v.strides[i] * axis.output for v in views)
        ):
            joined[-1], kept[-1] = pointwise_axis(joined[-1].output * axis.output), i
        else:
            joined.append(axis)
            kept.append(i)
        previous = i if is_pointwise else None
    missing = max(0, 2 - len(joined))
    order = (*[None] * missing, *kept, len(axes))
    return Layer(
        (*[pointwise_axis(1)] * missing, *joined),
        src.with_axes(order),
        layer.epilogue.map(lambda view: view.with_axes(order)),
    )
