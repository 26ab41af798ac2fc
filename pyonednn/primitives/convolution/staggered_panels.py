"""Weights that a CPU without VNNI can multiply as bytes, exactly.

`src/kernels/stagger.hpp` has the method. It is faster than widening to s16 while it adds few
steps, as with trained weights, and slower otherwise. The plan comes before the weights, so packing
makes the choice and the schedule holds both.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from pyonednn._native import STAGGERED_PANELS, StaggerConf, StaggeredRun
from pyonednn.base.buffers import CACHE_LINE
from pyonednn.base.integers import ceil_div, round_up
from pyonednn.base.isa import Isa
from pyonednn.base.parsing import S32_MAX, S32_MIN
from pyonednn.execution.schedule import ScheduleBuilder, Word
from pyonednn.planning import elementwise
from pyonednn.planning.epilogue import Accumulate, Epilogue
from pyonednn.planning.view import View
from pyonednn.primitives.convolution.panels import Panels

_BREAK_EVEN = 1 / 3  # A step of bytes takes 3 instructions; widened, it takes 4.

_Form = TypeVar("_Form", bound=Panels)


@dataclass(frozen=True)
class _RoomyPanels(Panels):
    """Every run has room for more steps of s8, or for its s16, and then a list of offsets.

    Neither form puts weights where the lists are. So the GEMM, which trusts them, stays in bounds
    even if it runs while other weights are being packed.
    """

    @cached_property
    def _run(self) -> StaggeredRun:
        return StaggeredRun(ceil_div(self.inputs, 4), self.step_bytes)

    @cached_property
    def run_bytes(self) -> int:
        return self._run.nbytes


@dataclass(frozen=True)
class StaggeredPanels(_RoomyPanels):
    """Of s8, with each step's offset in the list."""

    @property
    def dot(self) -> str:
        return "safe_u8s8"

    @property
    def all_runs(self) -> int:
        return self.groups * self.panels * self.runs

    def added_steps(self, packed: Word) -> View:
        """Of each run."""
        return View(packed + self._run.added_offset, "s32", (self.run_bytes,))

    def pack(self, s: ScheduleBuilder, isa: Isa, plain: View, packed: Word) -> None:
        super().pack(s, isa, plain, packed)

        def stagger(group: Word, first: Word, panels: int) -> None:
            conf = StaggerConf(Isa.sse41.features, self._run, panels, self.panel_bytes)
            weights = packed + (group * self.panels + first) * self.panel_bytes
            s.call(conf, weights=weights, runs=self.runs)

        tiles, rest = divmod(self.panels, STAGGERED_PANELS)
        with s.loops(self.groups, tiles, parallel=True) as (group, tile):
            stagger(group, tile * STAGGERED_PANELS, STAGGERED_PANELS)
        if rest:
            with s.loop(self.groups, parallel=True) as group:
                stagger(group, self.panels - rest, rest)

    def unpack(self, s: ScheduleBuilder, isa: Isa, packed: Word, plain: View) -> None:
        """Adds up the steps in scratch, where each run is [lane][channel]."""
        channels = 4 * self.steps
        run_bytes = self.lanes * channels
        joined = View.scratch(s, "joined", "s8", (self.all_runs * run_bytes,))
        elementwise.clear(s, isa, joined, self.all_runs * run_bytes)
        with s.loop(self.all_runs, parallel=True) as index:
            run = packed + index * self.run_bytes
            added = s.read(run + self._run.added_offset, 0, self._run.capacity - self.steps)
            with s.loop(self.steps + added) as step:
                # A uint16: the top half of the int32 that ends with it.
                both = s.read(run + self._run.list_offset + 2 * step - 2, S32_MIN, S32_MAX)
                start = s.min(s.divmod(s.clamp(both, divisor=2**16), 2**16)[1], channels - 4)
                total = View(joined.address + index * run_bytes + start, "s8", (channels, 1))
                weights = View(run + step * self.step_bytes, "s8", (4, 1))
                adding = Epilogue(total, (Accumulate(weights),))
                elementwise.apply(s, isa, (self.lanes, 4), total, adding, parallel=False)
        self._unpack_from(s, isa, self._view(joined.address, run_bytes, 4, channels), plain)


@dataclass(frozen=True)
class StaggeredOrWidePanels(Panels):
    """Either `StaggeredPanels` or panels of s16. The last cache line says which."""

    def _form(self, kind: type[_Form], dtype: str) -> _Form:
        shape = (self.lanes, self.groups, self.outputs, self.inputs, self.kernel)
        return kind(dtype, *shape, sums_source=self.sums_source)

    @cached_property
    def _wide(self) -> Panels:
        return self._form(_RoomyPanels, "s16")

    @cached_property
    def _staggered(self) -> StaggeredPanels:
        return self._form(StaggeredPanels, "s8")

    @cached_property
    def size(self) -> int:
        return round_up(self._staggered.size, CACHE_LINE) + CACHE_LINE

    def __str__(self) -> str:
        return f"{self._wide}, or of staggered s8"

    def _margin(self, packed: Word) -> View:
        """The added steps that would break even, less those there are. Bytes win if positive."""
        return View(packed + self.size - CACHE_LINE, "s32", (0,))

    @property
    def usual_form(self) -> Panels:
        return self._staggered

    def forms(self, s: ScheduleBuilder, packed: Word) -> Iterator[Panels]:
        s.note("packing chooses the weights' form: staggered s8, or s16 if that is faster")
        is_staggered = s.read(self._margin(packed).address, 0, 1)
        with s.loop(is_staggered):
            yield self._staggered
        with s.loop(1 - is_staggered):
            yield self._wide

    def pack(self, s: ScheduleBuilder, isa: Isa, plain: View, packed: Word) -> None:
        staggered, margin = self._staggered, self._margin(packed)
        staggered.pack(s, isa, plain, packed)
        rest = View(packed + staggered.size, "s32", ())
        elementwise.clear(s, isa, rest, (self.size - staggered.size) // 4)
        allowed = min(int(staggered.all_runs * staggered.steps * _BREAK_EVEN) + 1, S32_MAX)
        elementwise.copy(s, isa, (1,), View.constant(s, "s32", allowed, 1), margin)
        added = staggered.added_steps(packed)
        elementwise.subtract_each(s, isa, (staggered.all_runs,), added, margin)
        with s.loop(1 - s.read(margin.address, 0, 1)):
            self._wide.pack(s, isa, plain, packed)

    def unpack(self, s: ScheduleBuilder, isa: Isa, packed: Word, plain: View) -> None:
        for form in self.forms(s, packed):
            form.unpack(s, isa, packed, plain)
