"""What both algorithms' weights share: one plane of the GEMM's panels for each cell position.

A plane is [panel][term][lane][depth], as in `gemm.panels`. All planes are alike, so the
transform treats each as one long row of vectors.
"""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

from pyonednn._native import WinogradSrcConf
from pyonednn.base.integers import ceil_div
from pyonednn.base.sizes import Size
from pyonednn.execution.schedule import ScheduleBuilder, Word
from pyonednn.planning import elementwise
from pyonednn.planning.band import Conversion
from pyonednn.planning.boxes import nestable
from pyonednn.planning.epilogue import Epilogue, Step
from pyonednn.planning.gemm.panels import Panels
from pyonednn.planning.packing import Packing
from pyonednn.planning.spans import spread
from pyonednn.planning.view import ELEMENT_SIZES, View, Words
from pyonednn.primitives.convolution.problem import ConvolutionProblem
from pyonednn.values.attributes import PrimitiveAttr

Matrix = Sequence[Sequence[int]]

_TASK_BYTES = 4096  # Of each plane.


class Transforms(NamedTuple):
    """`y = At [(G g Gt) * (Bt d B)] A * factor >> shift`, for a filter g and a source cell d."""

    source: Matrix
    weights: Matrix
    result: Matrix
    factor: int
    shift: int

    @property
    def side(self) -> int:
        """Of a cell of outputs."""
        return len(self.result)

    @property
    def span(self) -> int:
        """The side of a cell of the source, and of one in Winograd's domain."""
        return len(self.source)

    @property
    def positions(self) -> int:
        return self.span**2


class Arithmetic(NamedTuple):
    """What an algorithm asks of the three stages in one execution."""

    conversion: Conversion
    source: WinogradSrcConf
    in_parts: Word = 0
    """1 if each part of the input channels needs a sum of its own, else 0."""
    start: View | None = None
    """What the GEMM adds, by position and output channel."""
    correction: View | None = None
    """What each result needs, by output channel."""


def grid_words(name: str, address: Word, cell: Size, row: Size, column: Size) -> Words:
    """How a transform kernel finds its cells. Strides are in bytes."""
    return {name: address, f"{name}_tile": cell, f"{name}_row": row, f"{name}_column": column}


@dataclass(frozen=True)
class Planes(Packing):
    """The input channels are padded to `parts` equal parts of whole terms."""

    transforms: ClassVar[Transforms]

    dtype: str
    lanes: int
    outputs: int
    inputs: int
    parts: int

    @property
    def plain_types(self) -> tuple[str, ...]:
        return ("s8",)

    @property
    def plain_dims(self) -> tuple[int, ...]:
        return (1, self.outputs, self.inputs, 3, 3)

    @cached_property
    def terms(self) -> int:
        """In each part."""
        return ceil_div(self.inputs * ELEMENT_SIZES[self.dtype], 4 * self.parts)

    @cached_property
    def plane(self) -> Panels:
        """The layout of each position's weights."""
        inputs = self.channel_bytes // ELEMENT_SIZES[self.dtype]
        return Panels(self.dtype, self.lanes, 1, self.outputs, inputs)

    @property
    def channel_bytes(self) -> int:
        """One output channel's share of a plane."""
        return 4 * self.parts * self.terms

    @property
    def panels(self) -> int:
        return self.plane.panels

    @cached_property
    def plane_bytes(self) -> int:
        return spread(self.panels * self.plane.panel_bytes)

    @property
    def trailer(self) -> int:
        """The offset of what an algorithm stores behind the planes."""
        return self.transforms.positions * self.plane_bytes

    @abstractmethod
    def arithmetic(
        self,
        s: ScheduleBuilder,
        problem: ConvolutionProblem,
        attr: PrimitiveAttr,
        weights: Word,
    ) -> Arithmetic:
        """Plans whatever must precede the stages."""

    @property
    def _plane_elements(self) -> int:
        return self.plane_bytes // ELEMENT_SIZES[self.dtype]

    def _spread_taps(self, s: ScheduleBuilder, plain: View, taps: View) -> None:
        """Fills nine planes with the plain weights, and with zeros between them."""
        elementwise.clear(s, taps, 9 * self._plane_elements)
        self._convert(s, plain, Epilogue(taps))

    def _convert(self, s: ScheduleBuilder, src: View, epilogue: Epilogue) -> None:
        """Between taps and plain weights, either way, by a detour if their blocks clash."""
        dims = (self.outputs, self.inputs, 3, 3)
        src, dst = (v.with_axes(range(len(v.strides))[-4:]) for v in (src, epilogue.dst))
        if not nestable((src, dst)):
            dense = View.scratch(s, "dense_weights", src.dtype, dims)
            elementwise.copy(s, dims, src, dense)
            src = dense
        elementwise.apply(s, dims, src, epilogue._replace(dst=dst))

    def _taps(self, address: Word, dtype: str) -> View:
        """Nine planes of `dtype`, with the axes of the plain weights."""
        size = ELEMENT_SIZES[dtype]
        term, plane = self.lanes * self.plane.depth * size, self._plane_elements * size
        strides = (self.parts * self.terms * term, term, 3 * plane, plane)
        blocks = (((self.lanes, self.plane.depth * size),), ((self.plane.depth, size),), (), ())
        return View(address, dtype, strides, blocks)

    def _transform(self, s: ScheduleBuilder, matrix: Matrix, source: Word, target: Word) -> None:
        """From one grid of s16 planes to another, which may start at the same address."""
        plane, vector = 2 * self._plane_elements, 4 * s.isa.lanes
        with s.loop(ceil_div(plane, _TASK_BYTES), parallel=True) as task:
            start = task * _TASK_BYTES
            s.call(
                WinogradSrcConf(s.features, matrix),
                tiles=1,
                vectors=s.clamp(plane - start, hi=_TASK_BYTES // vector, divisor=vector),
                **grid_words("in", source + start, 0, len(matrix[0]) * plane, plane),
                **grid_words("out", target + start, 0, len(matrix) * plane, plane),
            )

    def _reduce(
        self, s: ScheduleBuilder, planes: int, weights: View, total: View, *steps: Step
    ) -> None:
        """Runs `steps` on the weights of each output channel in turn, and stores to its total."""
        dims = (planes, self.parts * self.terms, self.plane.depth, self.lanes)
        with s.loop(self.panels, parallel=True) as panel:
            epilogue = Epilogue(total, steps).map(lambda view: _in_panel(view, panel))
            elementwise.apply(s, dims, _in_panel(weights, panel), epilogue)

    def _by_panel(self, packed: Word) -> View:
        """With the axes that `_reduce` takes: panel, plane, term, depth and lane."""
        size = ELEMENT_SIZES[self.dtype]
        strides = (self.plane.panel_bytes, self.plane_bytes, self.plane.term_bytes, size, 4)
        return View(packed, self.dtype, strides)

    def _totals(self, address: Word, dtype: str, plane: int = 0) -> View:
        """One for each output channel, on the same axes."""
        return View(address, dtype, (self.plane.term_bytes, plane, 0, 0, 4))


def _in_panel(view: View, panel: Word) -> View:
    return view.at((panel, 0, 0, 0, 0)).with_axes((1, 2, 3, 4))
