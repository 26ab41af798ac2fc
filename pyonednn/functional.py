"""Convolution and PReLU in one call, with the conventions of `torch.nn.functional`.

Each call looks its primitive up by the shapes, strides and options. No tensor's values are kept,
since the caller may change them: a loop that would pack its weights once uses the primitive.
"""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from pyonednn import interop
from pyonednn.attributes import PrimitiveAttr
from pyonednn.convolution.forward import ConvolutionForward
from pyonednn.data_types import DataType
from pyonednn.engine import Engine
from pyonednn.errors import InvalidArguments, invalid
from pyonednn.geometry import PerAxis, per_axis
from pyonednn.interop import Array
from pyonednn.memory import MAX_DIM, MemoryDesc
from pyonednn.parsing import is_sequence, parse_int
from pyonednn.post_ops import PostOps
from pyonednn.prelus.forward import PReLUForward
from pyonednn.primitive import checked_engine
from pyonednn.reordering import reorder

CACHED_PRIMITIVES = 256

_NO_POST_OPS = PostOps()
_QUANTIZED = ("src", "weights", "dst")

# An array's shape, strides in bytes and type: far quicker to make and to hash than a MemoryDesc.
_Form = tuple[tuple[int, ...], tuple[int, ...], np.dtype[Any]]
# How many scales or zero points each tensor has.
_Counts = tuple[tuple[str, int], ...]


class _Geometry(NamedTuple):
    stride: PerAxis
    padding: PerAxis | str
    dilation: PerAxis
    groups: int


class _Convolution(NamedTuple):
    primitive: ConvolutionForward
    weights_dims: tuple[int, ...]
    operands: tuple[tuple[MemoryDesc, ...], ...]


def conv(
    x: Any,
    w: Any,
    bias: Any = None,
    stride: PerAxis = 1,
    padding: PerAxis | str = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    *,
    scales: Mapping[str, Any] | None = None,
    zero_points: Mapping[str, Any] | None = None,
    post_ops: PostOps | None = None,
    operands: Mapping[int, Any] | None = None,
    dtype: Any = None,
    out: Any = None,
    engine: Engine | None = None,
) -> Any:
    """PyTorch's `conv1d`, `conv2d` or `conv3d`, with quantization and post-ops, without autograd.

    `x` is ([N,] C, ...) and `w` is (OC, C / groups, ...), with any strides. `padding` may be
    "same" or "valid", and `dilation` counts from 1.

    `scales` and `zero_points` have the keys "src", "weights" and "dst", each with one value or one
    for each channel. `operands` has those of `post_ops` by position; post-ops see an unbatched
    result as a batch of one. A `sum` post-op reads `out`.

    Returns `out`, else a new array, or a PyTorch tensor if `x` is one. `dtype` defaults to that
    of `out`, else to that of `x` if there is a "dst" scale, else to f32.
    """
    src, weights = interop.readable(x, "x"), interop.readable(w, "w")
    if not 3 <= weights.ndim <= 5:
        raise invalid("w's shape", weights.shape, "(OC, C / groups) and 1 to 3 kernel dims")
    axes = weights.ndim - 2
    batched = src.ndim == weights.ndim
    if not batched and src.ndim != axes + 1:
        raise invalid("x's shape", src.shape, f"([N,] C) and {axes} spatial dims, as w has")
    src = src if batched else src[None]
    bias = None if bias is None else interop.readable(bias, "bias")
    target = dst = None
    if out is not None:
        target = interop.writable(out, "out")
        target = target if batched else target[None]
        dst = target if interop.is_addressable(target) else target.copy(order="K")
    if not isinstance(post_ops, PostOps | None):
        raise invalid("post_ops", post_ops, "a PostOps, such as PostOps().eltwise('relu')")
    scales, scale_counts = _quantization("scales", scales)
    zero_points, zero_point_counts = _quantization("zero_points", zero_points)

    found = _convolution(
        _form(src),
        _form(weights),
        None if bias is None else _form(bias),
        None if dst is None else _form(dst),
        _Geometry(
            _per_axis("stride", stride, axes, 1),
            padding if isinstance(padding, str) else _per_axis("padding", padding, axes, 0),
            _per_axis("dilation", dilation, axes, 1),
            parse_int("groups", groups, 1, MAX_DIM),
        ),
        scale_counts,
        zero_point_counts,
        post_ops or _NO_POST_OPS,
        None if dtype is None else interop.data_type(dtype, "dtype"),
        checked_engine(engine),
    )
    result = found.primitive.execute(
        src=src,
        weights=weights.reshape(found.weights_dims),
        bias=bias,
        dst=dst,
        scales=scales,
        zero_points=zero_points,
        post_ops=_operands(operands, found) if found.operands or operands is not None else None,
    )
    if target is None:
        return interop.like(result if batched else result[0], x)
    if dst is not target:
        target[...] = result
    return out


def prelu(x: Any, w: Any, *, engine: Engine | None = None) -> Any:
    """PyTorch's `prelu`, without autograd: x where it is positive, else `x * w`.

    `w` has one slope, or one for each channel, which is dim 1 of `x`. The result has the type and
    axis order of `x`, and is a PyTorch tensor if `x` is one.
    """
    src, slopes = interop.readable(x, "x"), interop.readable(w, "w")
    channels = src.shape[1] if src.ndim > 1 else 1
    if slopes.ndim > 1 or slopes.size not in (1, channels):
        raise invalid("w's shape", slopes.shape, f"(1,) or ({channels},), since x is {src.shape}")
    ranked = src if src.ndim else src[None]
    slopes = slopes.reshape((1, slopes.size, *[1] * (src.ndim - 2)) if src.ndim > 1 else 1)
    primitive = _prelu(_form(ranked), _form(slopes), checked_engine(engine))
    result = primitive.execute(src=ranked, weights=slopes)
    return interop.like(result if src.ndim else result.reshape(()), x)


@functools.lru_cache(CACHED_PRIMITIVES)
def _prelu(x: _Form, w: _Form, engine: Engine) -> PReLUForward:
    src, weights = _desc(x, "x"), _desc(w, "w")
    return PReLUForward(
        PReLUForward.PrimitiveDesc(src=src, weights=weights, dst=src.dtype, engine=engine)
    )


@functools.lru_cache(CACHED_PRIMITIVES)
def _convolution(
    x: _Form,
    w: _Form,
    bias: _Form | None,
    out: _Form | None,
    geometry: _Geometry,
    scales: _Counts,
    zero_points: _Counts,
    post_ops: PostOps,
    dtype: DataType | None,
    engine: Engine,
) -> _Convolution:
    src, weights = _desc(x, "x"), _desc(w, "w")
    if bias is not None and bias[0] != weights.dims[:1]:
        raise invalid("bias's shape", bias[0], f"{weights.dims[:1]}, one for each output channel")
    keywords, sizes = _window(src.dims[2:], weights.dims[2:], geometry)
    dims = (src.dims[0], weights.dims[0], *sizes)
    if out is not None:
        dst = _desc(out, "out")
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

    weights = _grouped(weights, src.dims[1], geometry.groups)
    per_output = (dims[1], 0b11 if geometry.groups > 1 else 0b1)
    per_channel = {"src": (src.dims[1], 0b10), "weights": per_output, "dst": (dims[1], 0b10)}
    attr = PrimitiveAttr(
        _masks("scales", scales, {"weights": per_output}),
        _masks("zero_points", zero_points, per_channel),
        post_ops,
    )
    pd = ConvolutionForward.PrimitiveDesc(
        src=src,
        weights=weights,
        bias=None if bias is None else _desc(bias, "bias"),
        dst=dst,
        **keywords,
        attr=attr,
        engine=engine,
    )
    operands = post_ops.operand_descs(pd.dst_desc)
    return _Convolution(ConvolutionForward(pd), weights.dims, operands if any(operands) else ())


def _form(array: Array) -> _Form:
    return array.shape, array.strides, array.dtype


def _desc(form: _Form, name: str) -> MemoryDesc:
    shape, strides, dtype = form
    data_type = DataType.of(dtype, f"{name}'s dtype")
    # An addressable array's stride is negative or odd only where it addresses nothing.
    return MemoryDesc(shape, data_type, [abs(stride) // data_type.size for stride in strides])


def _is_channels_last(desc: MemoryDesc) -> bool:
    return desc.format.order == (0, *range(2, desc.ndim), 1)


def _per_axis(name: str, value: Any, axes: int, low: int) -> PerAxis:
    """A checked, hashable value. As in PyTorch, a sequence of one serves every axis."""
    if type(value) is int and low <= value <= MAX_DIM:
        return value
    return per_axis(name, value[0] if is_sequence(value) and len(value) == 1 else value, axes, low)


def _window(
    image: Sequence[int], kernel: Sequence[int], geometry: _Geometry
) -> tuple[dict[str, Any], list[int]]:
    """The primitive's geometry, and the result's spatial dims."""
    strides = per_axis("stride", geometry.stride, len(image), 1)
    dilations = per_axis("dilation", geometry.dilation, len(image), 1)
    reach = (np.array(kernel) - 1) * dilations
    if geometry.padding == "same":
        if max(strides) > 1:
            raise invalid("stride", geometry.stride, "1, since padding is 'same'")
        left, right = reach // 2, reach - reach // 2
    elif not isinstance(geometry.padding, str):
        left = right = np.broadcast_to(geometry.padding, len(image))
    elif geometry.padding == "valid":
        left = right = np.zeros_like(reach)
    else:
        raise invalid("padding", geometry.padding, "'same', 'valid' or integers")
    padded = left + image + right
    # The primitive follows oneDNN, which lets a lone window overhang by less than a stride.
    if any(padded <= reach):
        raise InvalidArguments(
            f"x: its padded size {padded.tolist()} is less than w's window {(reach + 1).tolist()}"
        )
    keywords = {
        "strides": strides,
        "dilates": [dilation - 1 for dilation in dilations],
        "padding_l": left.tolist(),
        "padding_r": right.tolist(),
    }
    return keywords, ((padded - reach - 1) // strides + 1).tolist()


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


def _quantization(kind: str, named: object) -> tuple[dict[str, Any] | None, _Counts]:
    """The values as `execute` takes them, and their counts."""
    if named is None:
        return None, ()
    if not isinstance(named, Mapping):
        raise invalid(kind, named, f"a dict with keys among {_QUANTIZED}")
    values, counts = {}, []
    for name, value in named.items():
        if name not in _QUANTIZED:
            raise invalid(f"a key of {kind}", name, f"one of {_QUANTIZED}")
        if interop.torch_of(value):
            value = interop.view(value, f"{kind}[{name!r}]")
        shape = (len(value),) if isinstance(value, (list, tuple)) else getattr(value, "shape", ())
        values[name] = value
        counts.append((name, math.prod(shape) if isinstance(shape, tuple) else 1))
    return values, tuple(counts)


def _masks(
    kind: str, counts: _Counts, per_channel: Mapping[str, tuple[int, int]]
) -> dict[str, int]:
    """`per_channel` has the channels and the mask of each tensor that may vary along them."""
    masks = {}
    for name, count in counts:
        channels, mask = per_channel.get(name, (1, 0))
        if count not in (1, channels):
            expected = f"one, or one for each of the {channels} channels" if mask else "one"
            raise InvalidArguments(f"{kind}[{name!r}]: got {count} values, expected {expected}")
        masks[name] = 0 if count == 1 else mask
    return masks


def _operands(given: object, convolution: _Convolution) -> dict[int, Any]:
    """The post-ops' operands, each in the layout that the primitive reads."""
    wanted = {position: descs for position, descs in enumerate(convolution.operands) if descs}
    if not isinstance(given, Mapping) or given.keys() != wanted.keys():
        got = list(given) if isinstance(given, Mapping) else given
        raise invalid(
            "operands", got, f"a dict with the keys {list(wanted)}, positions in post_ops"
        )
    engine = convolution.primitive.pd.engine
    operands: dict[int, Any] = {}
    for position, descs in wanted.items():
        name, value = f"operands[{position}]", given[position]
        if len(descs) == 1:
            operands[position] = _laid_out(value, name, descs[0], engine)
        elif isinstance(value, (tuple, list)) and len(value) == 2:
            operands[position] = [_laid_out(part, name, descs[0], engine) for part in value]
        else:
            raise invalid(name, value, "a pair (scale, shift)")
    return operands


def _laid_out(tensor: object, name: str, desc: MemoryDesc, engine: Engine) -> object:
    array = interop.readable(tensor, name)
    if array.shape == desc.dims[1:] and desc.dims[0] == 1:
        array = array[None]
    if array.shape != desc.dims:  # One value for each channel, or else the primitive's to refuse.
        return np.ascontiguousarray(array)
    actual = MemoryDesc.of(array, name)
    if actual == desc or actual.dtype is not desc.dtype:
        return array
    return reorder(array, desc, engine=engine)
