"""The emulator's refusals, one class for each rule that a kernel can break."""


class Fault(Exception):
    """A broken rule. The message ends with the instruction that broke it."""

    def locate(self, instruction):
        self.args = (f"{self.args[0]}, at {instruction.ip:#x}: {instruction}",)


class UnknownInstruction(Fault):
    """The bytes do not decode, or the table has no meaning for them."""


class OutsideIsa(Fault):
    """The instruction needs a CPUID feature that the kernel's ISA lacks."""


class OutOfBounds(Fault):
    """A read or write touches a byte outside the regions, or a jump leaves the code."""


class UndefinedResult(Fault):
    """An output, a general register or a flag depends on scratch that nothing wrote."""


class ReadOnlyWrite(Fault):
    """A write touches an input, the arguments or the code."""


class Misaligned(Fault):
    """A legacy SSE instruction or an aligned move has a misaligned memory operand."""


class AssumedAlignment(Fault):
    """SSE arithmetic reads memory other than the kernel's constants, which may be misaligned."""


class ClobberedRegister(Fault):
    """A callee-saved register differs at return."""


class StackFault(Fault):
    """rsp is wrong at return, or an access lies below the red zone or in the caller's frame."""


class ChangedMxcsr(Fault):
    """The kernel changes the floating-point control bits."""


class DirtyUpperHalves(Fault):
    """The kernel returns without vzeroupper, which slows its caller's SSE code."""


class TileFault(Fault):
    """A tile instruction would raise #GP or #UD."""


class TilesNotReleased(Fault):
    """The kernel uses tiles and returns with them configured."""


class RunawayLoop(Fault):
    """One call runs more instructions than the emulator's limit."""
