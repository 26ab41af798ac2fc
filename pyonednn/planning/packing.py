"""Opaque weight layouts, which know how to plan their own packing."""

from __future__ import annotations

from abc import abstractmethod
from typing import TYPE_CHECKING, Any

from pyonednn.base.sizes import Size
from pyonednn.execution.arguments import Tensor
from pyonednn.execution.primitive import run_schedule
from pyonednn.execution.schedule import ScheduleBuilder, Word
from pyonednn.planning.view import View
from pyonednn.values.engine import Engine
from pyonednn.values.memory import Memory, MemoryDesc, PackedLayout

if TYPE_CHECKING:
    from numpy.typing import NDArray

TYPES_HELD_BY = {
    "s8": ("s8", "u8"),  # u8 is shifted.
    "s16": ("s8", "u8"),
    "bf16": ("bf16",),
    "f32": ("f32", "bf16", "f16"),
}


class Packing(PackedLayout):
    """Packing needs no particular ISA, so any engine can prepare weights for any other."""

    @abstractmethod
    def pack(self, s: ScheduleBuilder, plain: View, packed: Word) -> None:
        """Writes all `size` bytes at `packed`. `plain` has the axes of the weights' desc."""

    @abstractmethod
    def unpack(self, s: ScheduleBuilder, packed: Word, plain: View) -> None:
        """Recovers what `pack` was given."""

    @property
    @abstractmethod
    def plain_dims(self) -> tuple[Size, ...]:
        """Of the weights that it was made for. A convolution's start with the groups."""

    @property
    @abstractmethod
    def plain_types(self) -> tuple[str, ...]:
        """Those that it stores without loss."""

    def holds(self, dims: tuple[Size, ...], dtype: str) -> bool:
        return self.plain_dims in (dims, (1, *dims)) and dtype in self.plain_types

    def output_masks(self, rank: int) -> tuple[int, ...]:
        """The masks that may mean a value for each output channel: (OC, ...) or (G, OC/G, ...)."""
        return 0b1, 0b11

    def to_numpy(self, memory: Memory) -> NDArray[Any]:
        engine, plain = Engine(), MemoryDesc(memory.desc.dims, memory.desc.dtype)
        s = ScheduleBuilder(engine)
        self.unpack(s, s.buffer("src"), View.of(s.buffer("dst"), plain))
        arguments = [Tensor("src", memory.desc), Tensor("dst", plain, output=True)]
        array: NDArray[Any] = run_schedule(s.finish(), arguments, src=memory)
        return array

    @property
    def forms(self) -> tuple[Packing, ...]:
        """Those that packing chooses from: the first that pays. Trained weights get the first."""
        return (self,)

    def may_pay(self, plain: NDArray[Any]) -> bool:
        """A guess at `pays` that errs towards yes, and can save packing this form in vain."""
        return True

    def pays(self, memory: Memory, start: int = 0) -> bool:
        """Whether the weights in this form, at byte `start`, are better off than in the next."""
        return True

    def resolving(self, weights: MemoryDesc) -> MemoryDesc:
        """The desc that a plan on this layout reports for its weights."""
        return MemoryDesc(weights.dims, weights.dtype, self) if weights.is_any else weights

    def provide(self, s: ScheduleBuilder, weights: MemoryDesc) -> tuple[MemoryDesc, Word]:
        """The weights' resolved desc, and where a kernel finds them in this layout."""
        given = s.buffer("weights")
        if weights.is_any or weights.packed == self:
            return self.resolving(weights), given
        with s.once():
            packed = s.scratch("packed_weights", self.size)
            self.pack(s, unpacked(s, "weights", weights), packed)
        s.note(
            f"weights are reordered into {self.size} bytes of scratch at every call; "
            "to pay for that once, ask for layout 'any' and reorder them to weights_desc"
        )
        return weights, packed


def unpacked(s: ScheduleBuilder, name: str, desc: MemoryDesc) -> View:
    """An argument's logical values: in place, or in scratch if it is packed."""
    if not isinstance(desc.packed, Packing):
        return View.of(s.buffer(name), desc)
    plain = View.scratch(s, "unpacked", desc.dtype, desc.dims)
    desc.packed.unpack(s, s.buffer(name), plain)
    return plain
