"""The kinds of post-op: each one's parameters, the dst that it suits, and its operands."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from pyonednn.base.errors import invalid
from pyonednn.base.exporting import public
from pyonednn.base.parsing import S32_MAX, S32_MIN, parse_choice, parse_f32, parse_int
from pyonednn.base.sizes import same
from pyonednn.values.data_types import DataType
from pyonednn.values.layouts import MAX_RANK
from pyonednn.values.memory import MemoryDesc
from pyonednn.values.post_ops.algorithms import (
    USUAL_PARAMETERS,
    BinaryAlgorithm,
    DepthwiseAlgorithm,
    EltwiseAlgorithm,
)
from pyonednn.values.value import Value

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray

MAX_MASK = 2**MAX_RANK - 1


class _PostOp(Value):
    __match_args__: ClassVar[tuple[str, ...]]

    def broken_rule(self, dst: MemoryDesc) -> str | None:
        """Why it does not suit `dst`, or None if it does."""
        return None

    def operand_descs(self, dst: MemoryDesc) -> tuple[MemoryDesc, ...]:
        """What it takes at execution, for a `dst` that it suits."""
        return ()

    def _set(self, **fields: object) -> None:
        # Floats compare by their bits, since 0.0 and -0.0 give different results.
        key = tuple([v.hex() if isinstance(v, float) else v for v in fields.values()])
        self._freeze(key, **fields)

    def _arguments(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__match_args__}


@public
class Sum(_PostOp):
    """`v + scale * (f32(old) - f32(zero_point))`, where `old` is what dst held.

    `dtype` reads the old bytes as another type of the same size; None is dst's own.
    """

    __match_args__ = ("scale", "zero_point", "dtype")
    scale: float
    zero_point: int
    dtype: DataType | None

    def __init__(
        self, scale: float = 1.0, zero_point: int = 0, dtype: DTypeLike | None = None
    ) -> None:
        self._set(
            scale=parse_f32("sum's scale", scale),
            zero_point=parse_int("sum's zero_point", zero_point, S32_MIN, S32_MAX),
            dtype=None if dtype is None else DataType.of(dtype, "sum's dtype"),
        )

    def broken_rule(self, dst: MemoryDesc) -> str | None:
        dtype = self.dtype or dst.dtype
        if dtype.size != dst.dtype.size:
            return f"a sum rereads dst's bytes, so its type must have the size of {dst.dtype}"
        if self.zero_point and not dtype.is_integer:
            return f"a sum's zero point needs an integer type, not {dtype}"
        return None


@public
class Eltwise(_PostOp):
    """`f(v)`. Alpha and beta default to the usual form; one that `f` does not read becomes 0."""

    __match_args__ = ("algorithm", "alpha", "beta")
    algorithm: EltwiseAlgorithm
    alpha: float
    beta: float

    def __init__(
        self, algorithm: str, alpha: float | None = None, beta: float | None = None
    ) -> None:
        algorithm = parse_choice("eltwise algorithm", algorithm, EltwiseAlgorithm)
        usual = USUAL_PARAMETERS.get(algorithm, {})
        is_clip = algorithm in (EltwiseAlgorithm.clip, EltwiseAlgorithm.clip_v2)

        def parse(name: str, value: float | None) -> float:
            if value is None and name not in usual:
                return 0.0
            value = usual[name] if value is None else value
            value = parse_f32(f"{algorithm}'s {name}", value, finite=not is_clip)
            return value if name in usual else 0.0

        alpha, beta = parse("alpha", alpha), parse("beta", beta)
        if is_clip and beta < alpha:
            raise invalid(f"{algorithm}'s beta", beta, f"no less than alpha, {alpha}")
        if algorithm is EltwiseAlgorithm.soft_relu and alpha == 0:
            raise invalid("soft_relu's alpha", alpha, "a divisor other than 0")
        self._set(algorithm=algorithm, alpha=alpha, beta=beta)


@public
class BinaryOp(_PostOp):
    """`v op f32(operand)`. The operand has dst's rank, and broadcasts along its dims of 1."""

    __match_args__ = ("algorithm", "desc")
    algorithm: BinaryAlgorithm
    desc: MemoryDesc

    def __init__(self, algorithm: str, desc: MemoryDesc) -> None:
        algorithm = parse_choice("binary algorithm", algorithm, BinaryAlgorithm)
        if not isinstance(desc, MemoryDesc) or desc.packed is not None:
            raise invalid(f"binary {algorithm}'s desc", desc, "a MemoryDesc that is not packed")
        self._set(algorithm=algorithm, desc=desc)

    def broken_rule(self, dst: MemoryDesc) -> str | None:
        dims = dst.dims
        if self.desc.ndim != dst.ndim:
            return f"the operand must have the rank of dst {dims}; give it dims of 1 to broadcast"
        if not all(same(a, 1) or a == b for a, b in zip(self.desc.dims, dims, strict=True)):
            return f"each of the operand's dims must be 1 or that of dst {dims}"
        return None

    def operand_descs(self, dst: MemoryDesc) -> tuple[MemoryDesc, ...]:
        desc = self.desc
        if not desc.is_any:
            return (desc,)
        # Blocks would pad a broadcast dim, and nothing could read it as one value.
        if not dst.is_any and any(desc.dims[a] != dst.dims[a] for a, _ in dst.format.blocks):
            return (MemoryDesc(desc.dims, desc.dtype),)
        return (dst.like(desc.dims, desc.dtype),)


@public
class Prelu(_PostOp):
    """`v * w if v < 0 else v`. The f32 slopes vary along the dims whose bits `mask` sets."""

    __match_args__ = ("mask",)
    mask: int

    def __init__(self, mask: int) -> None:
        self._set(mask=parse_int("prelu's mask", mask, 0, MAX_MASK))

    def broken_rule(self, dst: MemoryDesc) -> str | None:
        return f"the mask names a dim that dst {dst.dims} lacks" if self.mask >> dst.ndim else None

    def operand_descs(self, dst: MemoryDesc) -> tuple[MemoryDesc, ...]:
        return (_masked(dst, self.mask),)


@public
class Depthwise(_PostOp):
    """`v * scale[c] + shift[c]`, or `v * w[c] if v < 0 else v`, with f32 values per channel."""

    __match_args__ = ("algorithm",)
    algorithm: DepthwiseAlgorithm

    def __init__(self, algorithm: str) -> None:
        self._set(algorithm=parse_choice("depthwise algorithm", algorithm, DepthwiseAlgorithm))

    def broken_rule(self, dst: MemoryDesc) -> str | None:
        return f"dst {dst.dims} has no channel dim" if dst.ndim < 2 else None

    def operand_descs(self, dst: MemoryDesc) -> tuple[MemoryDesc, ...]:
        count = 2 if self.algorithm is DepthwiseAlgorithm.scale_shift else 1
        return (_masked(dst, 0b10),) * count


class Rescale(_PostOp):
    """`f32(acc + offset[c]) * scale[c]`, for a model's int8 product without scales or a bias.

    It comes first. The operands are the pair (scale, offset). Its maker vouches that the sum does
    not wrap, and that no scale passes `MOST_SCALE` in magnitude, so that the result fits s32.
    """

    __match_args__ = ()
    MOST_SCALE = 0.5

    def __init__(self) -> None:
        self._set()

    def operand_descs(self, dst: MemoryDesc) -> tuple[MemoryDesc, ...]:
        return _masked(dst, 0b10), _masked(dst, 0b10, DataType.s32)


class Lookup(_PostOp):
    """Replaces each byte that is stored with its entry in a model's table. It comes last."""

    __match_args__ = ()

    def __init__(self) -> None:
        self._set()

    @staticmethod
    def operand(table: NDArray[Any]) -> NDArray[np.uint8]:
        """For 256 entries, by their bits. src/jit/bytes.cpp explains what follows them."""
        lower, upper = table.view(np.uint8).reshape(2, 8, 16)
        rows = np.stack([upper, upper ^ lower])
        rows[:, 1:] ^= rows[:, :-1].copy()
        return np.concatenate([lower, upper, rows], axis=None)

    def operand_descs(self, dst: MemoryDesc) -> tuple[MemoryDesc, ...]:
        return (MemoryDesc((512,), DataType.u8),)


PostOp = Sum | Eltwise | BinaryOp | Prelu | Depthwise | Rescale | Lookup


def _masked(dst: MemoryDesc, mask: int, dtype: DataType = DataType.f32) -> MemoryDesc:
    dims = [dim if mask >> axis & 1 else 1 for axis, dim in enumerate(dst.dims)]
    return MemoryDesc(dims, dtype, "axb")
