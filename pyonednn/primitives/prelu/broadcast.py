"""Classifies how PReLU's weights meet its source, and picks the vector width that suits that."""

from enum import StrEnum

from pyonednn.base.isa import Isa
from pyonednn.execution.dispatch import Refusal
from pyonednn.values.memory import MemoryDesc


class Broadcast(StrEnum):
    """oneDNN's four classes, and two for what it leaves to its reference."""

    full = "full"
    """A slope for each element, in src's layout."""
    per_oc_blocked = "per_oc_blocked"
    """A slope for each channel, and channels in blocks."""
    per_oc_n_spatial_c = "per_oc_n_spatial_c"
    """A slope for each channel, and channels last."""
    per_oc_n_c_spatial = "per_oc_n_c_spatial"
    """A slope for each channel, and channels in planes."""
    scalar = "scalar"
    other = "other"


def classify(src: MemoryDesc, weights: MemoryDesc) -> Broadcast:
    if weights.dims == src.dims and weights.like() == src.like(dtype=weights.dtype):
        return Broadcast.full
    if all(dim == 1 for dim in weights.dims):
        return Broadcast.scalar
    if any(dim != 1 for axis, dim in enumerate(weights.dims) if axis != 1):
        return Broadcast.other
    if src.strides is None:
        return Broadcast.per_oc_blocked if _channel_block(src) else Broadcast.other
    if src.strides[1] == 1:
        return Broadcast.per_oc_n_spatial_c
    return Broadcast.per_oc_n_c_spatial if src.format.order[:2] == (0, 1) else Broadcast.other


def check_isa(src: MemoryDesc, weights: MemoryDesc, isa: Isa) -> str:
    """A line for `explain()`. Refuses an ISA so that dispatch goes on to a narrower one."""
    broadcast = classify(src, weights)
    if broadcast is Broadcast.per_oc_blocked and _channel_block(src) == Isa.avx2.lanes < isa.lanes:
        raise Refusal("a block of channels would fill only half a vector", this_isa_only=True)
    return f"broadcast {broadcast}, on vectors of {isa.lanes} lanes"


def _channel_block(desc: MemoryDesc) -> int:
    """0 unless the channels, and nothing else, are blocked."""
    match desc.format.blocks:
        case [(1, size)]:
            return size
    return 0
