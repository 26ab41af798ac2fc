"""Makes the primitive for a call of `conv`, from PyTorch's conventions to oneDNN's."""

import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

from pyonednn.base.errors import InvalidArguments, invalid
from pyonednn.base.sizes import MAX_DIM
from pyonednn.execution.tensor_checks import check_factor_types
from pyonednn.functional.forms import CACHED_PRIMITIVES, Form, desc_of
from pyonednn.primitives.convolution.forward import ConvolutionForward
from pyonednn.values.attributes import PrimitiveAttr
from pyonednn.values.data_types import DataType
from pyonednn.values.engine import Engine
from pyonednn.values.geometry import Axis, PerAxis, geometry_keywords, per_axis
from pyonednn.values.memory import MemoryDesc
from pyonednn.values.post_ops import PostOps

Counts: TypeAlias = tuple[tuple[str, int], ...]
"""How many scales or zero points each tensor has."""


class Window(NamedTuple):
    stride: PerAxis
    padding: PerAxis | str
    dilation: PerAxis
    groups: int


class Convolution(NamedTuple):
    primitive: ConvolutionForward
    weights_dims: tuple[int, ...]
    operands: tuple[tuple[MemoryDesc, ...], ...]


@functools.lru_cache(CACHED_PRIMITIVES)
def convolution_for(
    x: Form,
    w: Form,
    bias: Form | None,
    out: Form | None,
    window: Window,
    scales: Counts,
    zero_points: Counts,
    post_ops: PostOps,
    dtype: DataType | None,
    engine: Engine,
) -> Convolution:
    src, weights = desc_of(x, "x"), desc_of(w, "w")
    check_factor_types(src.dtype, weights.dtype, names="x and w")
    if bias is not None and bias[0] != weights.dims[:1]:
        raise invalid("bias's shape", bias[0], f"{weights.dims[:1]}, one for each output channel")
    axes = _axes(src.dims[2:], weights.dims[2:], window)
    dims = (src.dims[0], weights.dims[0], *(axis.output for axis in axes))
    if out is not None:
        dst = desc_of(out, "out")
        if dst.dims != dims:
            raise invalid("out's shape, with its batch dim", dst.dims, str(dims))
        if dtype not in (None, dst.dtype):
            raise invalid("dtype", dtype, f"{dst.dtype}, which out has")
    elif post_ops.has_sum:
        raise InvalidArguments("out: missing, though the sum post-op reads the residual from it")
    else:
        dtype = dtype or (src.dtype if "dst" in dict(scales) else DataType.f32)
        channels_last = _is_channels_last(src) or _is_channels_last(weights)
        dst = MemoryDesc(dims, dtype, "axb" if channels_last else "abx")

    weights = _grouped(weights, src.dims[1], window.groups)
    per_output = (dims[1], 0b11 if window.groups > 1 else 0b1)
    per_channel = {"src": (src.dims[1], 0b10), "weights": per_output, "dst": (dims[1], 0b10)}
    attr = PrimitiveAttr(
        _masks("scales", scales, {"weights": per_output}),
        _masks("zero_points", zero_points, per_channel),
        post_ops,
    )
    pd = ConvolutionForward.PrimitiveDesc(
        src=src,
        weights=weights,
        bias=None if bias is None else desc_of(bias, "bias"),
        dst=dst,
        **geometry_keywords(axes),
        attr=attr,
        engine=engine,
    )
    operands = post_ops.operand_descs(pd.dst_desc)
    return Convolution(ConvolutionForward(pd), weights.dims, operands if any(operands) else ())


def _is_channels_last(desc: MemoryDesc) -> bool:
    return desc.format.order == (0, *range(2, desc.ndim), 1)


def _axes(image: Sequence[int], kernel: Sequence[int], window: Window) -> list[Axis]:
    strides = per_axis("stride", window.stride, len(image), 1)
    dilations = per_axis("dilation", window.dilation, len(image), 1)
    extents = [(taps - 1) * gap + 1 for taps, gap in zip(kernel, dilations, strict=True)]
    if window.padding == "same":
        if max(strides) > 1:
            raise invalid("stride", window.stride, "1, since padding is 'same'")
        totals = [extent - 1 for extent in extents]
    elif window.padding == "valid":
        totals = [0] * len(image)
    elif isinstance(window.padding, str):
        raise invalid("padding", window.padding, "'same', 'valid' or integers")
    else:
        totals = [2 * side for side in per_axis("padding", window.padding, len(image), 0)]
    padded = [size + total for size, total in zip(image, totals, strict=True)]
    # The primitive follows oneDNN, which lets a lone window overhang by less than a stride.
    if any(size < extent for size, extent in zip(padded, extents, strict=True)):
        raise InvalidArguments(f"x: its padded size {padded} is less than w's window {extents}")
    if max(padded) > MAX_DIM:
        raise invalid("x's padded size", padded, f"at most {MAX_DIM} along each axis")
    outputs = [(p - e) // s + 1 for p, e, s in zip(padded, extents, strides, strict=True)]
    lefts = [total // 2 for total in totals]
    return list(map(Axis, image, outputs, kernel, strides, dilations, lefts))


def _grouped(weights: MemoryDesc, channels: int, groups: int) -> MemoryDesc:
    """The same memory as (G, OC/G, IC/G, ...), if there are groups."""
    outputs, inputs, *_ = weights.dims
    if outputs % groups or inputs * groups != channels:
        raise InvalidArguments(
            f"w's shape: got {weights.dims}, expected (OC, C / groups, ...) with OC a multiple of "
            f"groups, where x has C = {channels} and groups is {groups}"
        )
    if groups == 1:
        return weights
    assert weights.strides is not None
    dims = (groups, outputs // groups, *weights.dims[1:])
    return MemoryDesc(dims, weights.dtype, (dims[1] * weights.strides[0], *weights.strides))


def _masks(kind: str, counts: Counts, per_channel: Mapping[str, tuple[int, int]]) -> dict[str, int]:
    """`per_channel` has the channels and the mask of each tensor that may vary along them."""
    masks = {}
    for name, count in counts:
        channels, mask = per_channel.get(name, (1, 0))
        if count not in (1, channels):
            expected = f"one, or one for each of the {channels} channels" if mask else "one"
            raise InvalidArguments(f"{kind}[{name!r}]: got {count} values, expected {expected}")
        masks[name] = 0 if count == 1 else mask
    return masks
