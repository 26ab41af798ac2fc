"""An x86-64 interpreter that runs a kernel's real bytes and refuses whatever a kernel must not do.

`runner` is the entry, `program` decodes, and `instructions/` gives each instruction its meaning.
"""

from .faults import (
    AssumedAlignment,
    ChangedMxcsr,
    ClobberedRegister,
    DirtyUpperHalves,
    Fault,
    Misaligned,
    OutOfBounds,
    OutsideIsa,
    ReadOnlyWrite,
    RunawayLoop,
    StackFault,
    TileFault,
    TilesNotReleased,
    UndefinedResult,
    UnknownInstruction,
)
from .isa import ISA_BITS
from .runner import Emulator

__all__ = [
    "ISA_BITS",
    "AssumedAlignment",
    "ChangedMxcsr",
    "ClobberedRegister",
    "DirtyUpperHalves",
    "Emulator",
    "Fault",
    "Misaligned",
    "OutOfBounds",
    "OutsideIsa",
    "ReadOnlyWrite",
    "RunawayLoop",
    "StackFault",
    "TileFault",
    "TilesNotReleased",
    "UndefinedResult",
    "UnknownInstruction",
]
