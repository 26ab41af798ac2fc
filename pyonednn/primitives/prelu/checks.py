"""What PReLU asks of its inputs and attributes."""

from pyonednn.base.errors import invalid
from pyonednn.execution.tensor_checks import check_desc, check_no_arithmetic
from pyonednn.values.attributes import PrimitiveAttr
from pyonednn.values.memory import MemoryDesc


def check_inputs(src: object, weights: object) -> tuple[MemoryDesc, MemoryDesc]:
    """Resolves "any": src becomes channels-last, and the weights follow src."""
    src = check_desc("src", src, any_is="axb")
    if isinstance(weights, MemoryDesc):
        _check_broadcast(src.dims, weights.dims)
        if weights.is_any:
            weights = src.like(weights.dims, weights.dtype)
    return src, check_desc("weights", weights)


def _check_broadcast(src: tuple[int, ...], weights: tuple[int, ...]) -> None:
    if len(weights) != len(src) or any(w not in (1, x) for w, x in zip(weights, src, strict=True)):
        expected = f"src's dims {src}, with 1 in place of any that share a slope"
        if len(src) > 1:
            expected += f", such as {(1, src[1], *[1] * (len(src) - 2))} for one per channel"
        raise invalid("weights' dims", weights, expected)


def check_attr(attr: PrimitiveAttr) -> None:
    check_no_arithmetic(attr, "PReLU", "; Reorder takes them all, and has a prelu post-op")


def check_diff_dst(diff_dst: object, src: MemoryDesc) -> MemoryDesc:
    if isinstance(diff_dst, MemoryDesc):
        if diff_dst.dims != src.dims:
            raise invalid("diff_dst's dims", diff_dst.dims, f"src's dims {src.dims}")
        if diff_dst.is_any:
            return src.like(dtype=diff_dst.dtype)
    return check_desc("diff_dst", diff_dst)
