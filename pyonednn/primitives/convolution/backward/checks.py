"""The checks that both gradients of a convolution share."""

from pyonednn.base.errors import InvalidArguments, invalid
from pyonednn.primitives.convolution.problem import check_weights_shape
from pyonednn.values.geometry import Axis, Geometry, resolve_axes
from pyonednn.values.memory import MemoryDesc


def forward_axes(
    src: MemoryDesc, weights: MemoryDesc, diff_dst: MemoryDesc, geometry: Geometry
) -> tuple[Axis, ...]:
    """Raises unless the three have the dims of a forward convolution's tensors."""
    outputs = check_weights_shape(src.dims, weights.dims)
    axes = resolve_axes(src.dims[2:], weights.dims[2 - src.ndim :], *geometry)
    dims = (src.dims[0], outputs, *(axis.output for axis in axes))
    if diff_dst.dims != dims:
        raise invalid("diff_dst's dims", diff_dst.dims, f"{dims}, those of the forward result")
    return axes


def check_types(factors: dict[str, MemoryDesc], results: dict[str, MemoryDesc]) -> None:
    for name, desc in (factors | results).items():
        if desc.dtype.is_integer:
            raise invalid(f"{name}'s type", str(desc.dtype), "f32, bf16 or f16 in a gradient")
    first, second = (desc.dtype for desc in factors.values())
    if first is not second:
        names = " and ".join(factors)
        raise InvalidArguments(f"{names}: got {first} and {second}, expected the same type")


def is_1x1(axes: tuple[Axis, ...]) -> bool:
    """Implementations have a name of their own for such kernels, which programs may rely on."""
    return all(axis.kernel == 1 for axis in axes)
