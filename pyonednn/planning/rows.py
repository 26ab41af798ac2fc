"""Calls on a task's rows: the row kernel folds each, and the elementwise kernel maps their terms.

A softmax or a normalization is a few such passes over rows that stay in L1.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from pyonednn._native import EPILOGUE_REGISTERS, ROW_CHAIN, ROW_LANES, ElementwiseConf, RowConf
from pyonednn.execution.schedule import Expr, ScheduleBuilder, Word
from pyonednn.planning import walk
from pyonednn.planning.boxes import Box
from pyonednn.planning.elementwise_stages import is_light
from pyonednn.planning.epilogue import Activate, Combine, Epilogue, Step, bind_steps
from pyonednn.planning.spans import Span
from pyonednn.planning.view import Frame, View, Words
from pyonednn.values.data_types import DataType

GROUP, ROW, TERM = range(3)

FOLDED_VECTORS = 4
"""Enough to hide the latency of an addition."""

EXP = Activate("softmax_exp")
"""For arguments up to 0. It gives exactly 0 from about -87 down."""

RECIPROCAL = Activate("pow", 1, -1)
"""One division."""

_PREFETCH_BYTES = 3 << 13  # Past a task's own rows, unless they are very long.
_MAPPED_VECTORS = 8
_LIGHT_VECTORS = 16 - EPILOGUE_REGISTERS
_GATHERED_VECTORS = 2
_NO_ORIGIN = (0, 0, 0)


def inverse_root(epsilon: float) -> tuple[Step, ...]:
    """Makes a normalization's factor of a variance."""
    return Activate("linear", 1, epsilon), Activate("sqrt"), RECIPROCAL


class Terms(NamedTuple):
    """The values that `steps` make of a view's elements."""

    view: View
    steps: tuple[Step, ...] = ()
    zero_point: View | None = None
    """For an exact sum: what to take from each term of a row."""

    def then(self, *steps: Step) -> Terms:
        return self._replace(steps=(*self.steps, *steps))

    def views(self) -> list[View]:
        return Epilogue(*self).views()

    def map(self, change: Callable[[View], View]) -> Terms:
        view, steps, zero_point, *_ = Epilogue(*self).map(change)
        return Terms(view, steps, zero_point)


class Rows(NamedTuple):
    """Only the spans' lengths count: every view starts at the first term, on these three axes."""

    groups: Span
    rows: Span
    terms: Span
    across: bool = False
    """Whether a vector holds one term of several rows. It changes no bit."""

    @property
    def axes(self) -> tuple[int, int, int]:
        """In the order of the kernels, whose vectors lie along the last."""
        return (GROUP, TERM, ROW) if self.across else (GROUP, ROW, TERM)

    def scratch(self, s: ScheduleBuilder, name: str) -> View:
        """One f32 for each term."""
        length = self.terms.most if isinstance(self.terms.length, Expr) else self.terms.length
        dims = (self.groups.most, self.rows.most, length)
        return View.scratch(s, name, "f32", [dims[axis] for axis in self.axes]).with_axes(self.axes)

    def statistic(self, s: ScheduleBuilder, name: str) -> View:
        """Scratch with one f32 for each row."""
        return View.scratch(s, name, "f32", (self.groups.most, self.rows.most, 1))

    def fold(
        self,
        s: ScheduleBuilder,
        how: str,
        terms: Terms,
        epilogue: Epilogue,
        divisor: Word | None = None,
        chain: int = ROW_CHAIN,
        prefetches: bool = False,
    ) -> None:
        """`how` is a fold of src/kernels/row.hpp. "range" stores min and max as terms 0 and 1."""
        words: Words = {"groups": self.groups.length, "rows": self.rows.length}
        words["terms"] = self.terms.length
        if divisor is not None:
            words["divisor"] = divisor
        of_rows, of_terms = Frame(_NO_ORIGIN, GROUP, TERM, ROW), Frame(_NO_ORIGIN, *self.axes)
        vectors = FOLDED_VECTORS * s.isa.lanes
        if self.across:
            pieces, tails = self.rows.pieces(vectors), []
        else:
            pieces = [n for n in sorted({vectors // ROW_LANES, 1})[::-1] if n <= self.rows.most]
            tails = [n for n in self.terms.every_piece(ROW_LANES) if 0 < n < ROW_LANES]
        conf = RowConf(
            isa=s.features,
            fold=how,
            across=self.across,
            row_pieces=pieces,
            tails=tails,
            chain=chain,
            divides=divisor is not None,
            src=terms.view.bind("src", of_terms, words, self._prefetch(prefetches)),
            steps=bind_steps(terms.steps, "src_step", of_terms, words),
            zero_point=terms.zero_point and terms.zero_point.bind("zero_point", of_rows, words),
            epilogue=epilogue.bind(of_rows, words),
        )
        s.call(conf, **words)

    def map(
        self, s: ScheduleBuilder, terms: Terms, epilogue: Epilogue, prefetches: bool = False
    ) -> None:
        """Takes each term through the epilogue.

        A pass that mostly computes should prefetch: the next task then finds its rows at hand.
        """
        axes = self.axes
        region = tuple([(self.groups, self.rows, self.terms)[axis] for axis in axes])
        src = terms.view.with_axes(axes)
        epilogue = epilogue.after(*terms.steps).map(lambda view: view.with_axes(axes))
        box = Box(tuple([max(span.most, 1) for span in region]), [src, *epilogue.views()])
        gathers = bool(box.gathered(walk.CHANNEL))
        vectors = widest = _GATHERED_VECTORS if gathers else _MAPPED_VECTORS
        if is_light(epilogue) and not gathers:  # Two pixels share what changes with the channel.
            vectors, widest = _LIGHT_VECTORS, _LIGHT_VECTORS // 2
        frame, words = walk.frame(region)
        conf = ElementwiseConf(
            isa=s.features,
            tiling=walk.Tile.of(box, s.isa.lanes, vectors, widest).tiling(region, gathers),
            src=src.bind("src", frame, words, self._prefetch(prefetches)),
            epilogue=epilogue.bind(frame, words),
        )
        s.call(conf, **words)

    def below_maximum(self, s: ScheduleBuilder, terms: Terms) -> Terms:
        """Each term less its row's maximum. In a row that is wholly -inf, they stay so."""
        maximum = self.statistic(s, "maximum")
        finite = Combine("max", View.constant(s, "f32", DataType.f32.range[0], 3))
        self.fold(s, "max", terms, Epilogue(maximum, (finite,)))
        return terms.then(Combine("sub", maximum))

    def normalized(self, s: ScheduleBuilder, terms: Terms, epsilon: float, rms: bool) -> Terms:
        """With a mean square of 1, and unless `rms` with a mean of 0."""
        if not rms:
            mean = self.statistic(s, "mean")
            self.fold(s, "sum", terms, Epilogue(mean), divisor=self.terms.length)
            terms = terms.then(Combine("sub", mean))
        factor = self.statistic(s, "inverse_deviation")
        inverting = Epilogue(factor, inverse_root(epsilon))
        squares = terms.then(Activate("square"))
        self.fold(s, "sum", squares, inverting, divisor=self.terms.length, prefetches=not rms)
        return terms.then(Combine("mul", factor))

    def _prefetch(self, wanted: bool) -> int:
        return _PREFETCH_BYTES if wanted and not self.across else 0
