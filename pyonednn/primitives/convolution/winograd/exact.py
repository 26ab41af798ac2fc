"""Exact F(4x4, 3x3) in 16 bits.

With G scaled by 24, every matrix is integral, V and U fit s16, and the stages give 576 y modulo
2**32. Multiplying by the inverse of 9 leaves 64 y, which is y itself wherever |y| < 2**25. Weights
that could pass that bound are summed in parts that cannot.
"""

from dataclasses import dataclass
from typing import Self

from pyonednn._native import WinogradSrcConf
from pyonednn.base.integers import ceil_div
from pyonednn.base.isa import Isa
from pyonednn.execution.schedule import ScheduleBuilder, Word
from pyonednn.planning import elementwise, zero_points
from pyonednn.planning.band import Conversion
from pyonednn.planning.epilogue import Accumulate, Combine, Epilogue
from pyonednn.planning.view import View
from pyonednn.primitives.convolution.problem import ConvolutionProblem
from pyonednn.primitives.convolution.winograd.planes import Arithmetic, Planes, Transforms
from pyonednn.values.attributes import PrimitiveAttr

_F4 = Transforms(
    source=(
        (4, 0, -5, 0, 1, 0),
        (0, -4, -4, 1, 1, 0),
        (0, 4, -4, -1, 1, 0),
        (0, -2, -1, 2, 1, 0),
        (0, 2, -1, -2, 1, 0),
        (0, 4, 0, -5, 0, 1),
    ),
    weights=((6, 0, 0), (-4, -4, -4), (-4, 4, -4), (1, 2, 4), (1, -2, 4), (0, 0, 6)),
    result=((1, 1, 1, 1, 1, 0), (0, 1, -1, 2, -2, 0), (0, 1, 1, 4, 4, 0), (0, 1, -1, 8, -8, 4)),
    factor=pow(9, -1, 2**32),
    shift=6,
)
_LARGEST_RESULT = 2**25 - 1

# Times G, this is 8 times the identity, modulo 2**16.
_FOUR_THIRDS = 4 * pow(3, -1, 2**16) % 2**16
_UNDO_WEIGHTS = ((_FOUR_THIRDS, 0, 0, 0, 0, 0), (0, -1, 1, 0, 0, 0), (0, 0, 0, 0, 0, _FOUR_THIRDS))


def _is_centred(attr: PrimitiveAttr) -> bool:
    """A zero point for each channel does not factor out of the sum, so it is subtracted instead."""
    return not attr.zero_points.get("src")


def _safe_magnitude(attr: PrimitiveAttr) -> int:
    """The largest sum(|w|) of an output channel that no source takes out of bounds."""
    return _LARGEST_RESULT // (128 if _is_centred(attr) else 255)


@dataclass(frozen=True)
class ExactWeights(Planes):
    """Behind the planes come -sum(w) for each output channel, then the largest sum(|w|), as s32."""

    transforms = _F4

    @classmethod
    def of(cls, isa: Isa, problem: ConvolutionProblem, attr: PrimitiveAttr) -> Self:
        pairs = ceil_div(problem.inputs, 2)
        fewest = ceil_div(pairs, _safe_magnitude(attr) // (2 * 9 * 128))
        parts = min(range(fewest, fewest + 2), key=lambda parts: -pairs % parts)
        return cls("s16", isa.lanes, problem.outputs, problem.inputs, parts)

    @property
    def _magnitude_offset(self) -> int:
        return self.trailer + self.panels * self.plane.term_bytes

    @property
    def size(self) -> int:
        return self._magnitude_offset + 4

    def __str__(self) -> str:
        parts = f", in {self.parts} parts" if self.parts > 1 else ""
        return f"Winograd planes of {self.lanes}x2 s16{parts}"

    def pack(self, s: ScheduleBuilder, plain: View, packed: Word) -> None:
        self._spread_taps(s, plain, self._taps(packed, "s16"))
        self._sum_taps(s, packed)
        self._transform(s, _F4.weights, packed, packed)

    def unpack(self, s: ScheduleBuilder, packed: Word, plain: View) -> None:
        taps = s.scratch("taps", 9 * self.plane_bytes)
        self._transform(s, _UNDO_WEIGHTS, packed, taps)
        scale = Combine("mul", View.constant(s, "f32", 1 / 64, 4))
        self._convert(s, self._taps(taps, "s16"), Epilogue(plain, (scale,)))

    def _sum_taps(self, s: ScheduleBuilder, packed: Word) -> None:
        lanes, taps = self.panels * self.lanes, self._by_panel(packed)
        minus_one = View.constant(s, "s32", -1, 5)
        sums = self._totals(packed + self.trailer, "s32")
        elementwise.clear(s, sums, lanes + 1)
        self._reduce(s, 9, sums, sums, Accumulate(taps, minus_one))
        if self.parts == 1:
            return
        # An f32 is exact far beyond the magnitudes that are safe.
        each = View.scratch(s, "magnitudes", "f32", (lanes,))
        totals = self._totals(each.address, "f32")
        elementwise.clear(s, each, lanes)
        absolute = (Combine("mul", minus_one), Combine("max", taps))
        self._reduce(s, 9, taps, totals, *absolute, Combine("add", totals))
        largest = View(packed + self._magnitude_offset, "s32", (0,))
        keep_largest = Epilogue(largest, (Combine("max", largest),))
        elementwise.apply(s, (lanes,), each, keep_largest)

    def arithmetic(
        self,
        s: ScheduleBuilder,
        problem: ConvolutionProblem,
        attr: PrimitiveAttr,
        weights: Word,
    ) -> Arithmetic:
        in_parts: Word = 0
        if self.parts > 1:
            safe = _safe_magnitude(attr)
            in_parts = s.read(weights + self._magnitude_offset, safe, safe + 1) - safe
        source = WinogradSrcConf(s.features, _F4.source)
        if not _is_centred(attr):
            return Arithmetic(zero_points.widening(s, attr, "s16", self.inputs), source, in_parts)

        # sum((src - zp) * w) = sum((src - centre) * w) + (zp - centre) * -sum(w)
        zero_point = zero_points.given(s, attr, "src", 1)
        centre = View.constant(s, "s32", 128, 1) if problem.src.dtype == "u8" else None
        levels = (zero_point, centre and View.constant(s, "s32", -128, 1))
        sums = View(weights + self.trailer, "s32", (4,))
        terms = [Accumulate(sums, level) for level in levels if level]
        correction = zero_points.summed(s, "compensation", self.outputs, terms) if terms else None
        as_words = [view and view._replace(dtype="s16") for view in (zero_point, centre)]
        return Arithmetic(Conversion("s16", *as_words), source, in_parts, correction=correction)
