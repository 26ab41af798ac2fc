"""Approximate F(2x2, 3x3) in 8 bits.

The source is divided by 4, and the transformed weights by 9/4, so that both fit a byte; the result
is multiplied by 9. An s8 source is moved to u8 first. V gets 128 added wherever it is signed, and
the GEMM takes that out again. Without VNNI the same values are held as s16.
"""

from dataclasses import dataclass
from typing import Self

from pyonednn._native import WinogradSrcConf
from pyonednn.base.isa import Isa
from pyonednn.execution.schedule import ScheduleBuilder, Word
from pyonednn.planning import elementwise
from pyonednn.planning.band import Conversion
from pyonednn.planning.epilogue import Accumulate, Combine, Epilogue
from pyonednn.planning.view import View
from pyonednn.primitives.convolution.problem import ConvolutionProblem
from pyonednn.primitives.convolution.winograd.planes import Arithmetic, Planes, Transforms
from pyonednn.values.attributes import PrimitiveAttr

_F2 = Transforms(
    source=((1, 0, -1, 0), (0, 1, 1, 0), (0, -1, 1, 0), (0, 1, 0, -1)),
    weights=((2, 0, 0), (1, 1, 1), (1, -1, 1), (0, 0, 2)),  # G, doubled.
    result=((1, 1, 1, 0), (0, 1, -1, -1)),
    factor=9,
    shift=0,
)
# Position (1, 1) is a sum of four values, and the others are differences.
_OFFSETS = ((128, 128, 128, 128), (128, 0, 128, 128), (128, 128, 128, 128), (128, 128, 128, 128))
_SUM_POSITION = 5


@dataclass(frozen=True)
class ApproximateWeights(Planes):
    """Behind the planes comes -128 * sum(U) for each position and output channel, as s32.

    U has lost the weights' last bits, so nine planes of the s8 taps follow, for unpacking.
    """

    transforms = _F2

    signed_source: bool
    """Moving it to u8 adds 128 to position (1, 1) as well."""

    @classmethod
    def of(cls, isa: Isa, problem: ConvolutionProblem) -> Self:
        dtype, signed = "s8" if isa.has_vnni else "s16", problem.src.dtype == "s8"
        return cls(dtype, isa.lanes, problem.outputs, problem.inputs, 1, signed)

    @property
    def _sums_bytes(self) -> int:
        """For one position."""
        return self.panels * self.plane.term_bytes

    @property
    def _taps_offset(self) -> int:
        return self.trailer + _F2.positions * self._sums_bytes

    @property
    def size(self) -> int:
        return self._taps_offset + 9 * self._plane_elements

    def __str__(self) -> str:
        source = "s8" if self.signed_source else "u8"
        lanes = f"{self.lanes}x{self.plane.depth} {self.dtype}"
        return f"8-bit Winograd planes of {lanes}, for {source} src"

    def pack(self, s: ScheduleBuilder, plain: View, packed: Word) -> None:
        taps = self._taps(packed + self._taps_offset, "s8")
        self._spread_taps(s, plain, taps)
        count = _F2.positions * self._plane_elements
        wide = View.scratch(s, "wide_weights", "s16", (count,))
        elementwise.copy(s, (9 * self._plane_elements,), View(taps.address, "s8", (1,)), wide)
        self._transform(s, _F2.weights, wide.address, wide.address)
        ninth = Combine("mul", View.constant(s, "f32", 1 / 9, 1))
        planes = View.dense(packed, self.dtype, (count,))
        elementwise.apply(s, (count,), wide, Epilogue(planes, (ninth,)))

        sums = self._totals(packed + self.trailer, "s32", self._sums_bytes)
        lanes = self.panels * self.lanes
        elementwise.clear(s, sums, _F2.positions * lanes)
        offset = Accumulate(self._by_panel(packed), View.constant(s, "s32", -128, 5))
        self._reduce(s, _F2.positions, sums, sums, offset)
        if not self.signed_source:
            elementwise.clear(s, sums.at((0, _SUM_POSITION, 0, 0, 0)), lanes)

    def unpack(self, s: ScheduleBuilder, packed: Word, plain: View) -> None:
        self._convert(s, self._taps(packed + self._taps_offset, "s8"), Epilogue(plain))

    def arithmetic(
        self,
        s: ScheduleBuilder,
        problem: ConvolutionProblem,
        attr: PrimitiveAttr,
        weights: Word,
    ) -> Arithmetic:
        dtype = "s16" if self.dtype == "s16" else "u8"
        offset = View.constant(s, "s32", -128, 1)._replace(dtype=dtype)
        return Arithmetic(
            Conversion(dtype, offset=offset if self.signed_source else None),
            WinogradSrcConf(s.features, _F2.source, dtype, quarters=True, offsets=_OFFSETS),
            start=View(weights + self.trailer, "s32", (self._sums_bytes, 4)),
        )
