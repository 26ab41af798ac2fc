"""The GEMM's weight layout: one panel for each vector of output channels.

A panel is [run][step][lane][depth]. A run is what the GEMM reads in one sweep: the input channels
of one tap. A step is one vector, whose 32-bit lanes each hold `depth` consecutive weights of one
output channel. Panels are separate so that a tile of any width can use the same weights.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from pyonednn.base.integers import ceil_div, round_up
from pyonednn.base.isa import Isa
from pyonednn.execution.schedule import ScheduleBuilder, Word
from pyonednn.planning import elementwise
from pyonednn.planning.boxes import nestable
from pyonednn.planning.epilogue import Accumulate, Epilogue, Step
from pyonednn.planning.packing import TYPES_HELD_BY, Packing
from pyonednn.planning.view import ELEMENT_SIZES, View


@dataclass(frozen=True)
class Panels(Packing):
    """Bytes are stored as s8, and followed by minus the sum of each lane's weights, as s32."""

    dtype: str
    lanes: int
    groups: int
    outputs: int
    inputs: int
    kernel: tuple[int, ...]
    joined_taps: int = 1
    """With few input channels, a run is a whole row of taps, so that it wastes less of a lane."""
    sums_source: bool = False
    """Each group ends in a panel whose first lane is all -1: weight zero points need its result."""
    tile_steps: int = 0
    """For AMX: the steps in a tile. A run is padded to whole tiles."""

    @property
    def dot(self) -> str:
        """The dot product that takes these weights."""
        return "u8s8" if self.dtype == "s8" else self.dtype

    @property
    def depth(self) -> int:
        return 4 // ELEMENT_SIZES[self.dtype]

    @cached_property
    def runs(self) -> int:
        return math.prod(self.kernel) // self.joined_taps

    @cached_property
    def steps(self) -> int:
        """In each run."""
        return round_up(ceil_div(self.joined_taps * self.inputs, self.depth), self.tile_steps or 1)

    @property
    def step_bytes(self) -> int:
        return 4 * self.lanes

    @cached_property
    def run_bytes(self) -> int:
        return self.steps * self.step_bytes

    @cached_property
    def panel_bytes(self) -> int:
        return self.runs * self.run_bytes

    def bytes_of(self, channels: int) -> int:
        return ceil_div(channels, self.lanes) * self.panel_bytes

    @property
    def panels(self) -> int:
        """In each group."""
        return ceil_div(self.outputs, self.lanes) + self.sums_source

    @property
    def sums_offset(self) -> int:
        return self.groups * self.panels * self.panel_bytes

    @property
    def size(self) -> int:
        sums = self.groups * self.panels * self.step_bytes if self.dtype == "s8" else 0
        return self.sums_offset + sums

    def __str__(self) -> str:
        joined = f", {self.joined_taps} taps to a run" if self.joined_taps > 1 else ""
        summing = ", for zero points" if self.sums_source else ""
        tiled = f", {self.tile_steps} steps to a tile" if self.tile_steps else ""
        return f"panels of {self.lanes}x{self.depth} {self.dtype}{joined}{summing}{tiled}"

    @property
    def usual_form(self) -> "Panels":
        """The one that trained weights get."""
        return self

    def forms(self, s: ScheduleBuilder, packed: Word) -> Iterator["Panels"]:
        """Each form that packing may have chosen. What is recorded meanwhile runs only for it."""
        yield self

    def pack(self, s: ScheduleBuilder, isa: Isa, plain: View, packed: Word) -> None:
        elementwise.clear(s, isa, View(packed, "s32", ()), self.size // 4)
        plain = self._with_groups(plain)
        dims, panels = self._run_dims, self._view(packed, self.run_bytes, self.step_bytes, 4)
        if not self._is_direct(plain, panels):
            by_tap, plain_in_runs = self._in_runs(s, plain.dtype)
            elementwise.copy(s, isa, self.plain_dims, plain, by_tap)
            plain = plain_in_runs
        shift = self._shift(s, plain, -128)
        elementwise.apply(s, isa, dims, plain, Epilogue(panels, shift))
        if self.sums_source:
            last = panels._replace(address=packed + (self.panels - 1) * self.panel_bytes)
            minus_one = View.constant(s, "s32", -1, len(dims))
            elementwise.copy(s, isa, (self.groups, 1, *dims[2:]), minus_one, last)
        if self.dtype == "s8":
            self._sum(s, isa, packed)

    def unpack(self, s: ScheduleBuilder, isa: Isa, packed: Word, plain: View) -> None:
        self._unpack_from(s, isa, self._view(packed, self.run_bytes, self.step_bytes, 4), plain)

    def _unpack_from(self, s: ScheduleBuilder, isa: Isa, panels: View, plain: View) -> None:
        dims, plain = self._run_dims, self._with_groups(plain)
        shift = self._shift(s, plain, 128)
        if self._is_direct(plain, panels):
            elementwise.apply(s, isa, dims, panels, Epilogue(plain, shift))
        else:
            by_tap, plain_in_runs = self._in_runs(s, plain.dtype)
            elementwise.apply(s, isa, dims, panels, Epilogue(plain_in_runs, shift))
            elementwise.copy(s, isa, self.plain_dims, by_tap, plain)

    @property
    def plain_types(self) -> tuple[str, ...]:
        return TYPES_HELD_BY[self.dtype]

    @property
    def plain_dims(self) -> tuple[int, ...]:
        return (self.groups, self.outputs, self.inputs, *self.kernel)

    @property
    def _run_dims(self) -> tuple[int, ...]:
        """The plain dims, with joined taps moved from the kernel's last dim into the channels."""
        *outer, last = self.kernel
        run = self.inputs * self.joined_taps
        return (self.groups, self.outputs, run, *outer, last // self.joined_taps)

    def _with_groups(self, plain: View) -> View:
        rank = len(plain.strides)
        return plain if rank == len(self.plain_dims) else plain.with_axes((None, *range(rank)))

    def _view(self, address: Word, run: int, step: int, lane: int) -> View:
        """With the dims of runs, for these strides in bytes."""
        dims, panel = self._run_dims, self.runs * run
        taps = [run * math.prod(dims[i + 1 :]) for i in range(3, len(dims))]
        inner = ((), ((self.lanes, lane),), ((self.depth, 4 // self.depth),), *[()] * len(taps))
        return View(address, self.dtype, (self.panels * panel, panel, step, *taps), inner)

    def _is_direct(self, plain: View, panels: View) -> bool:
        return self.joined_taps == 1 and nestable((plain, panels))

    def _in_runs(self, s: ScheduleBuilder, dtype: str) -> tuple[View, View]:
        """Channels-last weights in scratch: seen with the plain dims, and with those of runs."""
        address = View.scratch(s, "weights_in_runs", dtype, self.plain_dims).address
        order = (0, 1, len(self.kernel) + 2, *range(2, len(self.kernel) + 2))
        by_tap, in_runs = (
            View.dense(address, dtype, (groups, outputs, *taps, channels)).with_axes(order)
            for groups, outputs, channels, *taps in (self.plain_dims, self._run_dims)
        )
        return by_tap, in_runs

    def _shift(self, s: ScheduleBuilder, plain: View, by: int) -> tuple[Step, ...]:
        if (plain.dtype, self.dtype) != ("u8", "s8"):
            return ()
        return (Accumulate(View.constant(s, "s32", by, len(plain.strides))),)

    def _sum(self, s: ScheduleBuilder, isa: Isa, packed: Word) -> None:
        dims = (self.runs, self.steps, self.depth, self.lanes)
        with s.loop(self.groups * self.panels, parallel=True) as panel:
            strides = (self.run_bytes, self.step_bytes, 1, 4)
            weights = View(packed + panel * self.panel_bytes, "s8", strides)
            sums = View(packed + self.sums_offset + panel * self.step_bytes, "s32", (0, 0, 0, 4))
            elementwise.subtract_each(s, isa, dims, weights, sums)
