"""`conv`: takes a call's arguments apart into what selects a primitive and what it runs on."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from pyonednn.base.errors import InvalidArguments, invalid
from pyonednn.base.parsing import is_sequence, parse_int
from pyonednn.base.sizes import MAX_DIM
from pyonednn.execution.primitive import checked_engine
from pyonednn.functional import interop
from pyonednn.functional.conv_primitive import Convolution, Counts, Window, convolution_for
from pyonednn.functional.forms import form_of
from pyonednn.primitives.pointwise.reorder import reorder
from pyonednn.values.engine import Engine
from pyonednn.values.geometry import PerAxis, per_axis
from pyonednn.values.memory import MemoryDesc
from pyonednn.values.post_ops import PostOps

_NO_POST_OPS = PostOps()
_QUANTIZED = ("src", "weights", "dst")
_PRIMITIVES_NAMES = "In conv, src is x, weights is w, dst is out, and post_ops[i] is operands[i]."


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
    if not (3 <= weights.ndim <= 5 and weights.size):
        raise invalid("w's shape", weights.shape, "(OC, C / groups) and 1 to 3 kernel dims, none 0")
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
    window = Window(
        _per_axis("stride", stride, axes, 1),
        padding if isinstance(padding, str) else _per_axis("padding", padding, axes, 0),
        _per_axis("dilation", dilation, axes, 1),
        parse_int("groups", groups, 1, MAX_DIM),
    )

    found = convolution_for(
        form_of(src),
        form_of(weights),
        None if bias is None else form_of(bias),
        None if dst is None else form_of(dst),
        window,
        scale_counts,
        zero_point_counts,
        post_ops or _NO_POST_OPS,
        None if dtype is None else interop.data_type(dtype, "dtype"),
        checked_engine(engine),
    )
    laid_out = _operands(operands, found) if found.operands or operands is not None else None
    try:
        result = found.primitive.execute(
            src=src,
            weights=weights.reshape(found.weights_dims),
            bias=bias,
            dst=dst,
            scales=scales,
            zero_points=zero_points,
            post_ops=laid_out,
        )
    except InvalidArguments as error:
        error.add_note(_PRIMITIVES_NAMES)
        raise
    if target is None:
        return interop.like(result if batched else result[0], x)
    if dst is not target:
        target[...] = result
    return out


def _per_axis(name: str, value: Any, axes: int, low: int) -> PerAxis:
    """A checked, hashable value. As in PyTorch, a sequence of one serves every axis."""
    if type(value) is int and low <= value <= MAX_DIM:
        return value
    return per_axis(name, value[0] if is_sequence(value) and len(value) == 1 else value, axes, low)


def _quantization(kind: str, named: object) -> tuple[dict[str, Any] | None, Counts]:
    """The values as `execute` takes them, and their counts."""
    if named is None:
        return None, ()
    if not isinstance(named, Mapping):
        raise invalid(kind, named, f"a dict with keys among {_QUANTIZED}")
    values, counts = {}, []
    for name, value in named.items():
        if name not in _QUANTIZED:
            raise invalid(f"a key of {kind}", name, f"one of {_QUANTIZED}")
        if value is None:
            raise invalid(f"{kind}[{name!r}]", value, "a number or a 1-D array, or no such key")
        if interop.torch_of(value):
            value = interop.view(value, f"{kind}[{name!r}]")
        shape = (len(value),) if isinstance(value, (list, tuple)) else getattr(value, "shape", ())
        values[name] = value
        counts.append((name, math.prod(shape) if isinstance(shape, tuple) else 1))
    return values, tuple(counts)


def _operands(given: object, convolution: Convolution) -> dict[int, Any]:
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
    if array.shape != desc.dims:
        if array.ndim > 1 or array.size != math.prod(desc.dims):
            raise InvalidArguments(f"{name}: got shape {array.shape}, expected {desc.dims}")
        return np.ascontiguousarray(array)  # One value for each channel.
    actual = MemoryDesc.of(array, name)
    if actual == desc or actual.dtype is not desc.dtype:
        return array
    return reorder(array, desc, engine=engine)
