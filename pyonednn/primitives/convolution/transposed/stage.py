"""The stage whose tasks run every phase of a block, while its source and its lines are cached.

Phases are a loop of the schedule, so a stride of any size takes no more code than one of 3.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from pyonednn.base.integers import ceil_div
from pyonednn.base.sizes import Size, same
from pyonednn.execution.schedule import ScheduleBuilder, Word
from pyonednn.planning import elementwise
from pyonednn.planning.epilogue import Epilogue
from pyonednn.planning.gemm.arithmetic import Product
from pyonednn.planning.gemm.panels import Panels
from pyonednn.planning.gemm.stage import GemmStage
from pyonednn.planning.layer import Layer, LayerStage
from pyonednn.planning.spans import Region, Span
from pyonednn.planning.stage import Block, Cost
from pyonednn.planning.view import View
from pyonednn.primitives.convolution.depthwise.stage import DepthwiseStage
from pyonednn.primitives.convolution.transposed.phases import (
    Family,
    FamilyConvolution,
    Phase,
    each_combination,
    period_of,
    phase_index,
)
from pyonednn.primitives.convolution.transposed.weights import PhasedWeights, Shelf
from pyonednn.values.engine import Engine
from pyonednn.values.geometry import Axis


class PhasesStage(LayerStage):
    """Its extents count the outputs of the longest phase."""

    def __init__(
        self, engine: Engine, layer: Layer, product: Product, layout: PhasedWeights, weights: Word
    ) -> None:
        self._engine, self._whole_axes = engine, layer.axes
        kernel, periods = [axis.kernel for axis in layer.axes], list(map(period_of, layer.axes))
        self._groups = [
            _PhaseGroup(engine, layer, product, families, shelf, weights + shelf.offset)
            for families, shelf in zip(
                each_combination(kernel, periods), layout.shelves, strict=True
            )
        ]
        self._untapped = math.prod(map(_step, layer.axes)) - sum(s.phases for s in layout.shelves)
        rows, pixels, channels = zip(*(g.usual.granule[-3:] for g in self._groups), strict=True)
        super().__init__(
            [Axis.pointwise(ceil_div(axis.input, axis.stride)) for axis in layer.axes],
            product.groups * product.outputs,
            (max(rows), max(pixels), math.lcm(*channels)),
        )

    def cost(self, block: Block) -> Cost:
        tuning, lanes = self._engine.tuning, self._engine.required_isa.lanes
        costs = [(group.shelf.phases, group.usual.cost(block)) for group in self._groups]
        finishing = tuning.call + math.prod(block) / lanes * tuning.finished_vector
        cycles = sum(phases * cost.cycles for phases, cost in costs)
        cycles += max(self._untapped, 0) * finishing
        return Cost(cycles, sum(cost.working_set for _, cost in costs))

    def prepare(self, s: ScheduleBuilder, block: Block) -> None:
        for group in self._groups:
            group.prepare(s, block)

    def emit(self, s: ScheduleBuilder, region: Region, src: View, epilogue: Epilogue) -> None:
        axes = self._whole_axes
        with _each_phase(s, axes, region) as (phases, part):
            memberships: dict[tuple[int, Family], Word] = {}
            is_tapped: Word = 0
            for group in self._groups:
                for key in enumerate(group.families):
                    if key not in memberships:
                        memberships[key] = _is_member(s, axes[key[0]], phases[key[0]], key[1])
                matches = sum(memberships[key] for key in enumerate(group.families))
                is_its_own = s.clamp(matches + 1 - len(axes), 0, 1)
                with s.loop(is_its_own):
                    group.emit(s, phases, part, src, epilogue)
                is_tapped += is_its_own
            if any(map(_has_untapped_phases, axes)):
                with s.loop(1 - is_tapped):
                    zero = View.constant(s, "s32", 0, len(region))
                    outputs = _on_phase(epilogue, axes, [phase.remainder for phase in phases])
                    elementwise.apply_to_region(s, part, zero, outputs)


class _PhaseGroup:
    """The phases of one shelf, with a convolution's stage for each form of their weights."""

    def __init__(
        self,
        engine: Engine,
        layer: Layer,
        product: Product,
        families: Sequence[Family],
        shelf: Shelf,
        weights: Word,
    ) -> None:
        """`families` has one for each of the layer's axes, and the shelf only the kernel's."""
        self.families, self.shelf, self._weights, self._axes = families, shelf, weights, layer.axes
        self._convolutions = list(map(FamilyConvolution.of, layer.axes, families))
        own = Layer(
            tuple([convolution.axis for convolution in self._convolutions]),
            layer.src,
            _on_phase(layer.epilogue, layer.axes, [0] * len(families)),
        )
        layout = shelf.layout
        self._stages: dict[object, GemmStage | DepthwiseStage]
        if isinstance(layout, Panels):
            self._stages = {f: GemmStage(engine, own, product, f, weights) for f in layout.forms}
        else:
            self._stages = {layout: DepthwiseStage(engine, own, product, layout, weights)}
        self.usual, *_ = self._stages.values()

    def prepare(self, s: ScheduleBuilder, block: Block) -> None:
        taps = "x".join(str(family.taps) for family in self.shelf.families)
        s.note(f"phases of {taps} taps: {self.shelf.phases}")
        for stage in self._stages.values():
            stage.prepare(s, block)

    def emit(
        self,
        s: ScheduleBuilder,
        phases: Sequence[Phase],
        region: Region,
        src: View,
        epilogue: Epilogue,
    ) -> None:
        """The region counts the outputs of this phase."""
        *spans, channels = region
        origin: list[Word] = []
        for i, (phase, convolution) in enumerate(zip(phases, self._convolutions, strict=True)):
            lead = phase.shift - convolution.least_shift if self.families[i].phases > 1 else 0
            spans[i] = spans[i]._replace(start=spans[i].start + lead)
            origin.append(phase.remainder - lead * _step(self._axes[i]))
        src = src.at((*(convolution.cropped for convolution in self._convolutions), 0))
        outputs = _on_phase(epilogue, self._axes, origin)

        index = phase_index(self.families, [phase.lowest_tap for phase in phases])
        weights, layout = self._weights + index * self.shelf.phase_bytes, self.shelf.layout
        for form in layout.each_form(s, weights) if isinstance(layout, Panels) else [layout]:
            if self.shelf.phases > 1:
                self._stages[form].use(s, weights)
            self._stages[form].emit(s, (*spans, channels), src, outputs)


@contextmanager
def _each_phase(
    s: ScheduleBuilder, axes: Sequence[Axis], region: Region
) -> Iterator[tuple[list[Phase], Region]]:
    """Loops over the phases that have outputs in a region, and gives the part that each has."""
    if not axes:
        yield [], region
        return
    axis, span = axes[0], region[0]
    is_even = same(axis.input % _step(axis), 0)
    # The phases that fall short of the longest come last, and lack one output.
    phases = s.min(_step(axis), axis.input - span.start * axis.stride)
    with s.loop(_step(axis) if is_even else phases) as remainder:
        if not is_even and span.most > 1:
            outputs = s.clamp(axis.input + axis.stride - 1 - remainder, divisor=axis.stride)
            lengths = span.lengths and span.lengths | {n - 1 for n in span.lengths if n > 1}
            span = Span(span.start, s.min(span.length, outputs - span.start), span.most, lengths)
        phase = Phase.of(s, axis, remainder)
        with _each_phase(s, axes[1:], region[1:]) as (inner_phases, inner):
            yield [phase, *inner_phases], (span, *inner)


def _step(axis: Axis) -> int:
    """The stride, unless the output is shorter, so that each phase has one output."""
    return min(axis.stride, axis.input) if isinstance(axis.input, int) else axis.stride


def _has_untapped_phases(axis: Axis) -> bool:
    return min(period_of(axis), axis.kernel) < axis.stride


def _is_member(s: ScheduleBuilder, axis: Axis, phase: Phase, family: Family) -> Word:
    return 1 if family.phases == axis.stride else phase.is_in(s, family)


def _on_phase(epilogue: Epilogue, axes: Sequence[Axis], origin: Sequence[Word]) -> Epilogue:
    """Its views step from one output of a phase to the next, from `origin` on."""
    steps: list[Size] = [*map(_step, axes), 1]

    def stepping(view: View) -> View:
        strides = tuple([stride * step for stride, step in zip(view.strides, steps, strict=True)])
        return view.at((*origin, 0))._replace(strides=strides)

    return epilogue.map(stepping)
