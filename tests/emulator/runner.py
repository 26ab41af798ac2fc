"""Calls a kernel as System V `void kernel(const int64_t* args)`, and checks how it returns."""

import ctypes
import threading
from collections import Counter, defaultdict
from functools import lru_cache, partial
from operator import length_hint

import numpy as np

from .faults import (
    AssumedAlignment,
    ClobberedRegister,
    DirtyUpperHalves,
    Fault,
    RunawayLoop,
    TilesNotReleased,
)
from .machine import GPR_NAMES, MASK64, Machine
from .program import Program
from .tiles import Tiles
from .undefined import Tracker

_CALLEE_SAVED = [GPR_NAMES.index(name) for name in ("rbx", "rbp", "r12", "r13", "r14", "r15")]

# Decoded code is bound to a machine's registers. All emulators take turns on one machine, so
# that a kernel is decoded once per process. Addresses get reused, so the key is the code itself.
_machine = Machine()
_turn = threading.Lock()
_program = lru_cache(maxsize=256)(partial(Program, _machine, {}))


class Emulator:
    """Runs kernels on this process's memory, and raises a `Fault` for the first broken rule.

    `counts` sums the executed instructions by lower-case mnemonic. `tiles` persists between calls,
    as a thread's tile state does. `limit` bounds the instructions of one call. Without
    `trusts_alignment`, SSE arithmetic may read no memory but constants, however it is aligned.
    """

    def __init__(self, limit=20_000_000, *, trusts_alignment=True):
        self.limit, self.trusts_alignment = limit, trusts_alignment
        self.counts = Counter()
        self.tiles = Tiles()

    def __call__(self, code_address, code_size, isa_features, words, regions):
        """`regions` is as `Memory` takes it, and `isa_features` is a value of `ISA_BITS`."""
        args = np.array([word & MASK64 for word in words], np.uint64)
        args_address = args.ctypes.data
        own = (code_address, code_size, False, None), (args_address, args.nbytes, False, None)
        regions = [*regions, *own]
        with _turn, np.errstate(all="ignore"):
            _machine.reset(code_address, args_address, regions, self.tiles)
            self.tiles.used_in_call = False
            self._run(_program(ctypes.string_at(code_address, code_size), int(isa_features)))

    def _run(self, program):
        at_entry = list(_machine.gpr)
        visits, tracker = defaultdict(int), Tracker(_machine)
        offset, budget, dirty = 0, self.limit, False
        while offset is not None:
            block = program[offset]
            operations, branching = iter(block.operations), False
            try:
                tracker.run(operations)
                branching = True
                budget -= block.size
                if budget < 0:
                    raise RunawayLoop(f"no return after {self.limit} instructions")
                if block.leaves_dirty is not None:
                    dirty = block.leaves_dirty
                offset = block.branch()
                if offset is None:
                    self._check_return(at_entry, dirty)
            except Fault as fault:
                fault.locate(block.instructions[-1 if branching else -2 - length_hint(operations)])
                raise
            visits[block] += 1
        for block, times in visits.items():
            if block.assumes_alignment and not self.trusts_alignment:
                fault = AssumedAlignment("the operand must first be loaded to a register")
                fault.locate(block.assumes_alignment)
                raise fault
            for mnemonic, count in block.counts.items():
                self.counts[mnemonic] += count * times

    def _check_return(self, at_entry, dirty):
        clobbered = [GPR_NAMES[n] for n in _CALLEE_SAVED if _machine.gpr[n] != at_entry[n]]
        if clobbered:
            raise ClobberedRegister(f"callee-saved {', '.join(clobbered)} not restored")
        if dirty:
            raise DirtyUpperHalves("no vzeroupper after the last write to a ymm or zmm register")
        if self.tiles.used_in_call and self.tiles.configured:
            raise TilesNotReleased("no tilerelease before the return")
