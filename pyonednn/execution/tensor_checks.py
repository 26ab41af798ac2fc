"""The checks that every primitive descriptor makes of its tensors."""

from collections.abc import Mapping

from pyonednn.base.errors import InvalidArguments, invalid
from pyonednn.base.sizes import Size, same
from pyonednn.values.attributes import PrimitiveAttr
from pyonednn.values.data_types import DataType
from pyonednn.values.memory import MemoryDesc

# Kernels reach a few channels' weights through 32-bit displacements.
MAX_REDUCTION = 2**21

_INT8 = (DataType.u8, DataType.s8)


def check_desc(
    name: str, desc: object, *, any_is: str | None = None, packed: bool = False
) -> MemoryDesc:
    """An input's desc. The layout "any" becomes `any_is`; it stays where `packed` is allowed."""
    if not isinstance(desc, MemoryDesc):
        raise invalid(name, desc, "a MemoryDesc, such as MemoryDesc.of(tensor)")
    if packed:
        return desc
    if desc.is_any and any_is is not None:
        return MemoryDesc(desc.dims, desc.dtype, any_is)
    if desc.is_any or desc.packed is not None:
        raise invalid(name, desc, "a layout given by a tag or by strides")
    return desc


def output_desc(name: str, given: object, dims: tuple[Size, ...], like: MemoryDesc) -> MemoryDesc:
    """An output's desc. Given as a data type or with layout "any", it is laid out as `like`."""
    if not isinstance(given, MemoryDesc):
        return like.like(dims, DataType.of(given, name))
    if given.dims != dims:
        raise invalid(f"{name}'s dims", given.dims, str(dims))
    if given.is_any:
        return like.like(dims, given.dtype)
    if check_desc(name, given).overlaps_itself:
        raise invalid(name, given, "strides that give each element a place of its own")
    return given


def check_no_arithmetic(attr: PrimitiveAttr, primitive: str, advice: str = "") -> None:
    """For a primitive to which only the scratchpad mode applies."""
    for name in ("scales", "zero_points", "post_ops"):
        if given := getattr(attr, name):
            raise invalid(f"attr.{name}", given, f"none for {primitive}{advice}")
    if attr.round_mode != "nearest":
        raise invalid("attr.round_mode", attr.round_mode, f"'nearest' for {primitive}")


def check_zero_points(attr: PrimitiveAttr, descs: Mapping[str, MemoryDesc]) -> None:
    """Only integers have zero points."""
    for name in attr.zero_points:
        if not descs[name].dtype.is_integer:
            raise InvalidArguments(
                f"attr.zero_points[{name!r}]: {name} is {descs[name].dtype}, "
                "and only an integer tensor takes a zero point"
            )


def check_factor_types(src: DataType, weights: DataType, names: str = "src and weights") -> None:
    if not (src in _INT8 and weights in _INT8) and (src.is_integer or src is not weights):
        raise InvalidArguments(
            f"{names}: got {src} and {weights}, expected u8 or s8 for both, or the same float type"
        )


def broadcast_dim(a: Size, b: Size) -> Size | None:
    """What two dims give together, or None if they clash. An open one never broadcasts."""
    if same(a, 1) or same(b, 1):
        return b if same(a, 1) else a
    return a if a == b else None
