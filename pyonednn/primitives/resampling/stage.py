"""Resamples one axis: each slice of dst is a weighted sum of a few slices of src."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from pyonednn.base.buffers import CACHE_LINE
from pyonednn.base.sizes import Size
from pyonednn.execution.schedule import ScheduleBuilder, Word
from pyonednn.planning import walk
from pyonednn.planning.boxes import Box, boxes
from pyonednn.planning.driver import drive
from pyonednn.planning.epilogue import Combine, Epilogue
from pyonednn.planning.rows import Rows, Terms
from pyonednn.planning.spans import Region, even_size, origin_of
from pyonednn.planning.stage import Block, Cost, Stage
from pyonednn.planning.view import View
from pyonednn.values.engine import Engine

_SLICE_BYTES = 1 << 12  # A few slices of this size stay in L1, for the next output.


class Tap(NamedTuple):
    """An index into src, and the address of its f32 weight. A lone tap needs none."""

    position: Word
    weight: Word | None = None


Sampler = Callable[[ScheduleBuilder, Word], Iterable[Sequence[Tap]]]
"""Gives an output's taps. Where it gives several sets, it records when each applies."""


class ResamplingStage(Stage):
    """Its axes are a box's, in kernel order, and then the one that is resampled."""

    def __init__(self, engine: Engine, box: Box, outputs: Size, sampler: Sampler) -> None:
        self._engine, self._sampler = engine, sampler
        self._gathers = bool(box.gathered(walk.CHANNEL))
        self.extents = (*box.extents, outputs)
        self.granule = (*[None] * (len(box.extents) - 3), 1, 1, engine.required_isa.lanes, 1)

    def blocks(self, extents: Block, threads: int) -> Iterable[Block]:
        """A gathered element has a cache line to itself, which the next outputs use up."""
        *outer, rows, pixels, channels, outputs = extents
        most = _SLICE_BYTES // (CACHE_LINE if self._gathers else 4)
        channels = even_size(channels, most, self._engine.required_isa.lanes)
        pixels = even_size(pixels, most // channels)
        rows = even_size(rows, most // (channels * pixels))
        outputs = even_size(outputs, 4 * walk.TASK_ELEMENTS // (rows * pixels * channels))
        return [(*[1] * len(outer), rows, pixels, channels, outputs)]

    def cost(self, block: Block) -> Cost:
        cycles = walk.cost(self._engine, block[:-1]).cycles
        if self._gathers:
            cycles += math.prod(block[:-1]) * self._engine.tuning.gathered_element
        return Cost(block[-1] * cycles)

    def emit(self, s: ScheduleBuilder, region: Region, src: View, epilogue: Epilogue) -> None:
        *origin, first = origin_of(region)

        def sliced(view: View, index: Word) -> View:
            return view.at((*origin, index)).with_axes((-4, -3, -2))

        def weight(tap: Tap) -> View | None:
            return None if tap.weight is None else View(tap.weight, "f32", (0, 0, 0))

        with s.loop(region[-1].length) as within:
            output = epilogue.map(lambda view: sliced(view, first + within))
            for lead, *others in self._sampler(s, first + within):
                steps = [Combine("mul", factor)] if (factor := weight(lead)) else []
                steps += [Combine("add", sliced(src, t.position), scale=weight(t)) for t in others]
                terms = Terms(sliced(src, lead.position), tuple(steps))
                Rows(region[-4], region[-3], region[-2]).map(s, terms, output)


def resample(
    s: ScheduleBuilder,
    dims: Sequence[Size],
    axis: int,
    sampler: Sampler,
    src: View,
    epilogue: Epilogue,
) -> None:
    """`dims` are dst's. No view has blocks on `axis`, and the others' must be `nestable`."""
    views = [src, *epilogue.views()]
    for box in boxes((*dims[:axis], 1, *dims[axis + 1 :]), views):
        box = box.in_kernel_order(s.isa.lanes)
        parts = {
            view: part._replace(strides=(*part.strides, view.strides[axis]))
            for view, part in zip(views, box.views, strict=True)
        }
        stage = ResamplingStage(s.engine, box, dims[axis], sampler)
        drive(s, stage, parts[src], epilogue.map(parts.__getitem__))
