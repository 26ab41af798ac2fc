"""What both algorithms' weights share: one plane of the GEMM's panels for each tile position.

A plane is [panel][step][lane][depth], as in `convolution.panels`. All planes are alike, so the
transform treats each as one long run of vectors.
"""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from pyonednn._native import WinogradSrcConf
from pyonednn.base.buffers import CACHE_LINE
from pyonednn.base.integers import ceil_div
from pyonednn.base.isa import Isa
from pyonednn.execution.schedule import ScheduleBuilder, Word
from pyonednn.planning import elementwise
from pyonednn.planning.band import Conversion
from pyonednn.planning.boxes import nestable
from pyonednn.planning.epilogue import Epilogue, Step
from pyonednn.planning.packing import Packing
from pyonednn.planning.view import ELEMENT_SIZES, View, Words
from pyonednn.primitives.convolution.problem import ConvolutionProblem
from pyonednn.values.attributes import PrimitiveAttr

Matrix = Sequence[Sequence[int]]

_TASK_BYTES = 4096  # Of each plane.


class Transforms(NamedTuple):
    """`y = At [(G g Gt) * (Bt d B)] A * factor >> shift`, for a filter g and a source tile d."""

    source: Matrix
    weights: Matrix
    result: Matrix
    factor: int
    shift: int

    @property
    def side(self) -> int:
        """Of a tile of outputs."""
        return len(self.result)

    @property
    def span(self) -> int:
        """The side of a tile of the source, and of one in Winograd's domain."""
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


def spread(nbytes: int) -> int:
    """An odd number of cache lines, so that runs this far apart fall in different cache sets."""
    return (ceil_div(nbytes, CACHE_LINE) | 1) * CACHE_LINE


def grid_words(name: str, address: Word, tile: int, row: int, column: int) -> Words:
    """How a transform kernel finds its tiles. Strides are in bytes."""
    return {name: address, f"{name}_tile": tile, f"{name}_row": row, f"{name}_column": column}


@dataclass(frozen=True)
class Planes(Packing):
    """The input channels are padded to `parts` equal parts of whole steps."""

    transforms: ClassVar[Transforms]

    dot: str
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

    @property
    def dtype(self) -> str:
        return "s16" if self.dot == "s16" else "s8"

    @property
    def depth(self) -> int:
        return 4 // ELEMENT_SIZES[self.dtype]

    @property
    def steps(self) -> int:
        """In each part."""
        return ceil_div(self.inputs, self.parts * self.depth)

    @property
    def step_bytes(self) -> int:
        return 4 * self.lanes

    @property
    def channel_bytes(self) -> int:
        """One output channel's share of a plane."""
        return 4 * self.parts * self.steps

    @property
    def panel_bytes(self) -> int:
        return self.lanes * self.channel_bytes

    @property
    def panels(self) -> int:
        return ceil_div(self.outputs, self.lanes)

    @property
    def plane_bytes(self) -> int:
        return spread(self.panels * self.panel_bytes)

    @property
    def trailer(self) -> int:
        """The offset of what an algorithm stores behind the planes."""
        return self.transforms.positions * self.plane_bytes

    @abstractmethod
    def arithmetic(
        self,
        s: ScheduleBuilder,
        isa: Isa,
        problem: ConvolutionProblem,
        attr: PrimitiveAttr,
        weights: Word,
    ) -> Arithmetic:
        """Plans whatever must precede the stages."""

    @property
    def _plane_elements(self) -> int:
        return self.plane_bytes // ELEMENT_SIZES[self.dtype]

    def _spread_taps(self, s: ScheduleBuilder, isa: Isa, plain: View, taps: View) -> None:
        """Fills nine planes with the plain weights, and with zeros between them."""
        elementwise.clear(s, isa, taps, 9 * self._plane_elements)
        self._convert(s, isa, plain, Epilogue(taps))

    def _convert(self, s: ScheduleBuilder, isa: Isa, src: View, epilogue: Epilogue) -> None:
        """Between taps and plain weights, either way, by a detour if their blocks clash."""
        dims = (self.outputs, self.inputs, 3, 3)
        src, dst = (v.with_axes(range(len(v.strides))[-4:]) for v in (src, epilogue.dst))
        if not nestable((src, dst)):
            dense = View.scratch(s, "dense_weights", src.dtype, dims)
            elementwise.copy(s, isa, dims, src, dense)
            src = dense
        elementwise.apply(s, isa, dims, src, epilogue._replace(dst=dst))

    def _taps(self, address: Word, dtype: str) -> View:
        """Nine planes of `dtype`, with the axes of the plain weights."""
        size = ELEMENT_SIZES[dtype]
        step, plane = self.lanes * self.depth * size, self._plane_elements * size
        strides = (self.parts * self.steps * step, step, 3 * plane, plane)
        blocks = (((self.lanes, self.depth * size),), ((self.depth, size),), (), ())
        return View(address, dtype, strides, blocks)

    def _transform(
        self, s: ScheduleBuilder, isa: Isa, matrix: Matrix, source: Word, target: Word
    ) -> None:
        """From one grid of s16 planes to another, which may start at the same address."""
        plane, vector = 2 * self._plane_elements, 4 * isa.lanes
        with s.loop(ceil_div(plane, _TASK_BYTES), parallel=True) as task:
            start = task * _TASK_BYTES
            s.call(
                WinogradSrcConf(isa.features, matrix),
                tiles=1,
                vectors=s.clamp(plane - start, hi=_TASK_BYTES // vector, divisor=vector),
                **grid_words("in", source + start, 0, len(matrix[0]) * plane, plane),
                **grid_words("out", target + start, 0, len(matrix) * plane, plane),
            )

    def _reduce(
        self, s: ScheduleBuilder, isa: Isa, planes: int, weights: View, total: View, *steps: Step
    ) -> None:
        """Runs `steps` on the weights of each output channel in turn, and stores to its total."""
        dims = (planes, self.parts * self.steps, self.depth, self.lanes)
        with s.loop(self.panels, parallel=True) as panel:
            epilogue = Epilogue(total, steps).map(lambda view: _in_panel(view, panel))
            elementwise.apply(s, isa, dims, _in_panel(weights, panel), epilogue, parallel=False)

    def _by_panel(self, packed: Word) -> View:
        """With the axes that `_reduce` takes: panel, plane, step, depth and lane."""
        size = ELEMENT_SIZES[self.dtype]
        strides = (self.panel_bytes, self.plane_bytes, self.step_bytes, size, 4)
        return View(packed, self.dtype, strides)

    def _totals(self, address: Word, dtype: str, plane: int = 0) -> View:
        """One for each output channel, on the same axes."""
        return View(address, dtype, (self.step_bytes, plane, 0, 0, 4))


def _in_panel(view: View, panel: Word) -> View:
    return view.at((panel, 0, 0, 0, 0)).with_axes((1, 2, 3, 4))
