"""A result's steps on its way to dst. Each operation is one correctly rounded f32 operation.

    v = f32(acc) * (scale_src * scale_weights)      convolution and matmul only
    v = v + f32(bias)                               likewise
    v = post_ops(v)
        sum          v + scale * (f32(old) - f32(zero_point))
        eltwise      see `pyonednn.reference.eltwise`
        binary       v op f32(operand)
        prelu        v * w if v < 0 else v
        scale_shift  v * scale, then + shift
        rescale      f32(acc + offset) * scale      a model's, in place of the first two lines
    v = v * (1 / scale_dst)
    dst = store(v)                                  see `pyonednn.reference.tensors.store`
    dst = table[dst]                                a model's lookup

Absent steps are left out. With none at all, an integer never passes through f32.
"""

from collections.abc import Mapping
from typing import Any, TypedDict

import numpy as np

from pyonednn.base.errors import invalid
from pyonednn.reference.functions import apply_binary, apply_eltwise, leak
from pyonednn.reference.quantization import CHANNELS, Scaling, numbers, spread
from pyonednn.reference.tensors import Array, f32, logical, require_dims, store
from pyonednn.values.attributes import PrimitiveAttr
from pyonednn.values.data_types import DataType
from pyonednn.values.memory import Memory, MemoryDesc
from pyonednn.values.post_ops import (
    BinaryOp,
    Depthwise,
    DepthwiseAlgorithm,
    Eltwise,
    Lookup,
    PostOp,
    Prelu,
    Rescale,
    Sum,
)


class Attributes(TypedDict, total=False):
    """The keywords that the package's docstring describes."""

    attr: PrimitiveAttr | None
    scales: Mapping[str, Any] | None
    zero_points: Mapping[str, Any] | None
    post_ops: Mapping[int, Any] | None
    dst: object


class Output:
    """One call's attributes and their values. `inputs` names the tensors that may be quantized."""

    def __init__(
        self,
        inputs: tuple[str, ...],
        dtype: object,
        attr: PrimitiveAttr | None = None,
        scales: object = None,
        zero_points: object = None,
        post_ops: Mapping[int, Any] | None = None,
        dst: object = None,
    ) -> None:
        attr = PrimitiveAttr() if attr is None else attr
        if not isinstance(attr, PrimitiveAttr):
            raise invalid("attr", attr, "a PrimitiveAttr")
        operands = {} if post_ops is None else post_ops
        takers = [i for i, op in enumerate(attr.post_ops) if not isinstance(op, (Sum, Eltwise))]
        if not isinstance(operands, Mapping) or set(operands) != set(takers):
            raise invalid("post_ops", operands, f"a dict of operands for the positions {takers}")
        self.quantization = Scaling(attr, scales, zero_points, (*inputs, "dst"))
        self._dtype = DataType.of(dtype)
        self._attr = attr
        self._operands = operands
        self._old = dst

    @property
    def keeps_integers(self) -> bool:
        """Whether an integer reaches dst without passing through f32."""
        has_steps = self._attr.post_ops or self.quantization.has_scale("dst")
        return self._dtype.is_integer and not has_steps

    def finish_product(
        self,
        acc: Array,
        src_scale: Array | None,
        weights_scale: Array | None,
        bias: Array | None,
        channels: int = CHANNELS,
    ) -> Array:
        """Takes an accumulator through every step."""
        scales = [scale for scale in (src_scale, weights_scale) if scale is not None]
        v = acc
        if scales:
            v = f32(v) * (scales[0] * scales[1] if len(scales) == 2 else scales[0])
        if bias is not None:
            v = f32(v) + f32(bias)
        return self.finish(v, channels)

    def finish(self, v: Array, channels: int | None = CHANNELS) -> Array:
        """Takes values through the post-ops and the store."""
        self._attr.post_ops.check(MemoryDesc(v.shape, self._dtype))
        table = None
        for position, entry in enumerate(self._attr.post_ops):
            operand: Any = self._operands.get(position)
            if isinstance(entry, Lookup):
                table = np.asarray(operand).view(self._dtype.numpy)
            elif isinstance(entry, Rescale):
                factor, offset = (np.reshape(a, (-1, *[1] * (v.ndim - 2))) for a in operand)
                v = f32(v + offset) * factor
            else:
                v = self._apply(entry, f32(v), f"post_ops[{position}]", operand)
        scale = self.quantization.scale("dst", v.shape, channels)
        if scale is not None:
            v = f32(v) * (np.float32(1) / scale)
        zero_point = self.quantization.zero_point("dst", v.shape, self._dtype, channels)
        stored = store(v, self._dtype, zero_point, self._attr.round_mode)
        return stored if table is None else np.asarray(table[stored.view(np.uint8)])

    def _apply(self, entry: PostOp, v: Array, name: str, operand: Any) -> Array:
        def along(mask: int, values: Any) -> Array:
            values = values.numpy() if isinstance(values, Memory) else values
            return spread(name, f32(numbers(name, values)), v.shape, mask)

        match entry:
            case Sum(scale, zero_point, dtype):
                old = logical(self._old, "dst, which a sum reads")
                require_dims("dst", old, v.shape)
                if old.dtype != self._dtype.numpy:
                    raise invalid("dst's dtype", old.dtype, self._dtype)
                old = old.view((dtype or self._dtype).numpy)
                v = v + np.float32(scale) * (f32(old) - np.float32(zero_point))
            case Eltwise():
                v = apply_eltwise(entry, v)
            case BinaryOp(algorithm, desc):
                other = logical(operand, name)
                require_dims(name, other, desc.dims)
                v = apply_binary(algorithm, v, f32(other))
            case Prelu(mask):
                v = leak(v, along(mask, operand))
            case Depthwise(DepthwiseAlgorithm.prelu):
                v = leak(v, along(CHANNELS, operand))
            case Depthwise():
                if not isinstance(operand, (tuple, list)) or len(operand) != 2:
                    raise invalid(name, operand, "a pair (scale, shift)")
                v = v * along(CHANNELS, operand[0]) + along(CHANNELS, operand[1])
        return v
