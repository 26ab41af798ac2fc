"""Weights that a CPU without VNNI can multiply as bytes, exactly.

`src/kernels/split_pairs.hpp` has the method. It is faster than widening to s16 while few steps
need a second pass, as with trained weights, and slower otherwise. The plan comes before the
weights, so packing makes the choice and the schedule holds both.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from pyonednn._native import SplitPairsConf, SplitRun
from pyonednn.buffers import CACHE_LINE
from pyonednn.convolution.panels import Panels
from pyonednn.integers import round_up
from pyonednn.isa import Isa
from pyonednn.planning import elementwise
from pyonednn.planning.epilogue import Accumulate, Epilogue
from pyonednn.planning.view import View
from pyonednn.schedule import ScheduleBuilder, Word

# A step of bytes takes 3 instructions, and so does its second pass; widened, it takes 4.
_BREAK_EVEN = 1 / 3
_LARGEST_COUNT = 2**31 - 1

_Form = TypeVar("_Form", bound=Panels)


@dataclass(frozen=True)
class SplitPanels(Panels):
    """Panels of s8 whose every run is followed by room for its second passes."""

    @property
    def dot(self) -> str:
        return "split_u8s8"

    @property
    def _run(self) -> SplitRun:
        return SplitRun(self.steps, self.step_bytes)

    @cached_property
    def run_bytes(self) -> int:
        return self._run.nbytes

    @property
    def all_runs(self) -> int:
        return self.groups * self.panels * self.runs

    def counts(self, packed: Word) -> View:
        """How many second passes each run has."""
        return View(packed + self._run.count_offset, "s32", (self.run_bytes,))

    def pack(self, s: ScheduleBuilder, isa: Isa, plain: View, packed: Word) -> None:
        super().pack(s, isa, plain, packed)
        conf = SplitPairsConf(Isa.sse41.features, self._run)
        with s.loop(self.groups * self.panels, parallel=True) as panel:
            s.call(conf, weights=packed + panel * self.panel_bytes, runs=self.runs)

    def unpack(self, s: ScheduleBuilder, isa: Isa, packed: Word, plain: View) -> None:
        joined = View.scratch(s, "joined", "s8", (self.size,))
        elementwise.copy(s, isa, (self.size,), joined._replace(address=packed), joined)
        with s.loop(self.all_runs, parallel=True) as index:
            run = joined.address + index * self.run_bytes
            listed = run + self._run.count_offset
            with s.loop(s.read(listed, 0, self.steps)) as number:
                offset_in_a = s.read(listed + 4 * (number + 1), 0, 4 * (self.steps - 1))
                even = View(run + offset_in_a * self.lanes, "s8", (1,))
                odd = View(run + self._run.passes_offset + number * self.step_bytes, "s8", (1,))
                both = Epilogue(even, (Accumulate(odd),))
                elementwise.apply(s, isa, (self.step_bytes,), even, both, parallel=False)
        super().unpack(s, isa, joined.address, plain)


@dataclass(frozen=True)
class SplitOrWidePanels(Panels):
    """Either `SplitPanels` or these panels of s16. The last cache line says which."""

    def _form(self, kind: type[_Form], dtype: str) -> _Form:
        shape = (self.lanes, self.groups, self.outputs, self.inputs, self.kernel)
        return kind(dtype, *shape, sums_source=self.sums_source)

    @cached_property
    def _wide(self) -> Panels:
        return self._form(Panels, "s16")

    @cached_property
    def _split(self) -> SplitPanels:
        return self._form(SplitPanels, "s8")

    @property
    def size(self) -> int:
        return round_up(max(self._wide.size, self._split.size), CACHE_LINE) + CACHE_LINE

    def __str__(self) -> str:
        return f"{self._wide}, or of split s8"

    def _margin(self, packed: Word) -> View:
        """The second passes that would break even, less those there are. Split if positive."""
        return View(packed + self.size - CACHE_LINE, "s32", (0,))

    def forms(self, s: ScheduleBuilder, packed: Word) -> Iterator[Panels]:
        s.note(
            "packing chooses the weights' form: split s8, or s16 if too many pairs need splitting"
        )
        is_split = s.read(self._margin(packed).address, 0, 1)
        with s.loop(is_split):
            yield self._split
        with s.loop(1 - is_split):
            yield self._wide

    def pack(self, s: ScheduleBuilder, isa: Isa, plain: View, packed: Word) -> None:
        split, margin = self._split, self._margin(packed)
        split.pack(s, isa, plain, packed)
        rest = View(packed + split.size, "s32", ())
        elementwise.clear(s, isa, rest, (self.size - split.size) // 4)
        allowed = min(int(split.all_runs * split.steps * _BREAK_EVEN) + 1, _LARGEST_COUNT)
        elementwise.copy(s, isa, (1,), View.constant(s, "s32", allowed, 1), margin)
        subtract = Accumulate(split.counts(packed), View.constant(s, "s32", -1, 1))
        tally = Epilogue(margin, (subtract,))
        elementwise.apply(s, isa, (split.all_runs,), margin, tally, parallel=False)
        with s.loop(1 - s.read(margin.address, 0, 1)):
            self._wide.pack(s, isa, plain, packed)

    def unpack(self, s: ScheduleBuilder, isa: Isa, packed: Word, plain: View) -> None:
        for form in self.forms(s, packed):
            form.unpack(s, isa, packed, plain)
