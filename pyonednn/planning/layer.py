"""A windowed operation in the form that kernels walk: as few axes as will do, then channels."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from pyonednn.base.sizes import Size, same
from pyonednn.execution.schedule import ScheduleBuilder, Word
from pyonednn.planning.epilogue import Epilogue
from pyonednn.planning.stage import Block, Stage, block_sizes
from pyonednn.planning.stand_ins import with_stand_ins
from pyonednn.planning.view import Frame, View
from pyonednn.values.geometry import Axis
from pyonednn.values.memory import MemoryDesc

_SHORT_ROW = 32


class Layer(NamedTuple):
    """Its views have one axis for each of `axes`, then channels.

    The last two of `axes` are the kernel's rows and pixels. The batch is an axis like any other.
    """

    axes: tuple[Axis, ...]
    src: View
    epilogue: Epilogue


def frame_at(origin: Sequence[Word], channel: Word, lanes: int) -> Frame:
    """For a call on a layer's views."""
    rank = len(origin)
    return Frame((*origin, channel), rank - 2, rank - 1, rank, lanes)


class LayerStage(Stage):
    """A task has some rows, pixels and channels, and one index of each outer axis."""

    last_axis_first = True  # Tasks that share their channels share their weights.

    def __init__(self, axes: Sequence[Axis], channels: Size, granule: Block) -> None:
        """`granule` has the last three axes."""
        self.axes = axes
        self.extents = (*(axis.output for axis in axes), channels)
        self.granule = (*[None] * (len(axes) - 2), *granule)

    def blocks(self, extents: Block, threads: int) -> Iterable[Block]:
        outer, inner = (1,) * (len(extents) - 3), zip(extents[-3:], self.granule[-3:], strict=True)
        heights, widths, depths = (block_sizes(n, granule or 1, threads) for n, granule in inner)
        for height, width in itertools.product(heights, widths):
            # Short pieces of several rows pay only where whole rows are too much.
            if height == heights[-1] or width >= min(extents[-2], 4 * height, _SHORT_ROW):
                yield from [(*outer, height, width, depth) for depth in depths]

    def on_channels(self, view: View) -> View:
        """A view of one axis, on the layer's."""
        return view.with_axes((*[None] * len(self.axes), 0))


def describe(block: Block) -> str:
    return "{} rows x {} pixels x {} channels".format(*block[-3:])


@contextmanager
def open_layer(
    s: ScheduleBuilder,
    src: MemoryDesc,
    dst: MemoryDesc,
    spatial: Sequence[Axis],
    epilogue: Epilogue,
    names: tuple[str, str] = ("src", "dst"),
) -> Iterator[Layer]:
    """The layer for (N, C, ...) tensors, with every axis kept. `epilogue` is on dst's axes."""
    order = (0, *range(2, src.ndim), 1)
    view = View.of(s.buffer(names[0]), src)
    with with_stand_ins(s, view, src.dims, epilogue, dst.dims, _is_walkable) as (source, output):
        for name, view in zip(names, (source, output.dst), strict=True):
            if view.is_gathered(1, s.isa.lanes):
                s.note(
                    f"{name}'s channels are not adjacent, so each task reorders its part on "
                    "the way, at up to a cycle for each element; a channels-last layout is free"
                )
        axes = (Axis.pointwise(src.dims[0]), *spatial)
        yield Layer(axes, source.with_axes(order), output.map(lambda view: view.with_axes(order)))


def _is_walkable(view: View) -> bool:
    return view.is_walkable(channel=1)


def flattened(layer: Layer, outer: int = 0) -> Layer:
    """Folds the stride of one-tap axes into src, then joins those that memory lets it.

    The first `outer` axes stay as they are, and become neither rows nor pixels.
    """
    axes = list(layer.axes)
    strides = list(layer.src.strides)
    for i, axis in enumerate(axes):
        if same(axis.kernel, 1) and not axis.is_padded:
            strides[i] *= axis.stride
            axes[i] = Axis.pointwise(axis.output)
    src = layer.src._replace(strides=tuple(strides))
    views = [src, *layer.epilogue.views()]

    joined: list[Axis] = []
    kept: list[int | None] = []
    previous = None
    for i, axis in enumerate(axes[outer:], outer):
        if axis.is_pointwise and same(axis.output, 1):
            continue
        if (
            axis.is_pointwise
            and previous is not None
            and all(same(v.strides[previous], v.strides[i] * axis.output) for v in views)
        ):
            joined[-1], kept[-1] = Axis.pointwise(joined[-1].output * axis.output), i
        else:
            joined.append(axis)
            kept.append(i)
        previous = i if axis.is_pointwise else None
    missing = max(0, 2 - len(joined))
    order = (*range(outer), *[None] * missing, *kept, len(axes))
    return Layer(
        (*axes[:outer], *[Axis.pointwise(1)] * missing, *joined),
        src.with_axes(order),
        layer.epilogue.map(lambda view: view.with_axes(order)),
    )
