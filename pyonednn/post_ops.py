"""The chain of steps that a primitive applies to its f32 result before it stores it."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, ClassVar, overload

from pyonednn.data_types import DataType
from pyonednn.errors import InvalidArguments, invalid
from pyonednn.layouts import MAX_RANK
from pyonednn.memory import MemoryDesc
from pyonednn.parsing import S32_MAX, S32_MIN, Choice, parse_choice, parse_f32, parse_int
from pyonednn.value import Value

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

MAX_POST_OPS = 32
MAX_MASK = 2**MAX_RANK - 1


class EltwiseAlgorithm(Choice):
    """A function of one value. `pyonednn.reference.eltwise` gives the formulas."""

    relu = "relu"
    linear = "linear"
    clip = "clip"
    clip_v2 = "clip_v2"
    abs = "abs"
    square = "square"
    sqrt = "sqrt"
    round = "round"
    hardsigmoid = "hardsigmoid"
    hardswish = "hardswish"
    elu = "elu"
    tanh = "tanh"
    exp = "exp"
    log = "log"
    logistic = "logistic"
    pow = "pow"
    swish = "swish"
    soft_relu = "soft_relu"
    mish = "mish"
    gelu_erf = "gelu_erf"
    gelu_tanh = "gelu_tanh"

    @classmethod
    def _respell(cls, text: str) -> str:
        return text.removeprefix("eltwise_").removesuffix("_use_dst_for_bwd")


class BinaryAlgorithm(Choice):
    """A function of two values. Comparisons give 1 or 0."""

    add = "add"
    sub = "sub"
    mul = "mul"
    div = "div"
    max = "max"
    min = "min"
    ge = "ge"
    gt = "gt"
    le = "le"
    lt = "lt"
    eq = "eq"
    ne = "ne"

    @classmethod
    def _respell(cls, text: str) -> str:
        return text.removeprefix("binary_")


class DepthwiseAlgorithm(Choice):
    """A function with parameters for each channel."""

    scale_shift = "scale_shift"
    prelu = "prelu"

    @classmethod
    def _respell(cls, text: str) -> str:
        return text.removeprefix("depthwise_")


# The parameters that each function reads, with the values of its usual form.
_USUAL_PARAMETERS: dict[str, dict[str, float]] = {
    "relu": {"alpha": 0},
    "linear": {"alpha": 1, "beta": 0},
    "clip": {"alpha": -math.inf, "beta": math.inf},
    "clip_v2": {"alpha": -math.inf, "beta": math.inf},
    "hardsigmoid": {"alpha": 1 / 6, "beta": 0.5},
    "hardswish": {"alpha": 1 / 6, "beta": 0.5},
    "elu": {"alpha": 1},
    "pow": {"alpha": 1, "beta": 1},
    "swish": {"alpha": 1},
    "soft_relu": {"alpha": 1},
}


class _Entry(Value):
    __match_args__: ClassVar[tuple[str, ...]]

    def _set(self, **fields: object) -> None:
        # Floats compare by their bits, since 0.0 and -0.0 give different results.
        key = tuple([v.hex() if isinstance(v, float) else v for v in fields.values()])
        self._freeze(key, **fields)

    def _arguments(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__match_args__}


class Sum(_Entry):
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


class Eltwise(_Entry):
    """`f(v)`. Alpha and beta default to the usual form; one that `f` does not read becomes 0."""

    __match_args__ = ("algorithm", "alpha", "beta")
    algorithm: EltwiseAlgorithm
    alpha: float
    beta: float

    def __init__(
        self, algorithm: str, alpha: float | None = None, beta: float | None = None
    ) -> None:
        algorithm = parse_choice("eltwise algorithm", algorithm, EltwiseAlgorithm)
        usual = _USUAL_PARAMETERS.get(algorithm, {})
        is_clip = algorithm in (EltwiseAlgorithm.clip, EltwiseAlgorithm.clip_v2)

        def parse(name: str, value: float | None) -> float:
            value = usual.get(name, 0) if value is None else value
            value = parse_f32(f"{algorithm}'s {name}", value, finite=not is_clip)
            return value if name in usual else 0.0

        alpha, beta = parse("alpha", alpha), parse("beta", beta)
        if is_clip and beta < alpha:
            raise invalid(f"{algorithm}'s beta", beta, f"no less than alpha, {alpha}")
        if algorithm is EltwiseAlgorithm.soft_relu and alpha == 0:
            raise invalid("soft_relu's alpha", alpha, "a divisor other than 0")
        self._set(algorithm=algorithm, alpha=alpha, beta=beta)


class BinaryOp(_Entry):
    """`v op f32(operand)`. The operand has dst's rank, and broadcasts along its dims of 1."""

    __match_args__ = ("algorithm", "desc")
    algorithm: BinaryAlgorithm
    desc: MemoryDesc

    def __init__(self, algorithm: str, desc: MemoryDesc) -> None:
        algorithm = parse_choice("binary algorithm", algorithm, BinaryAlgorithm)
        if not isinstance(desc, MemoryDesc) or desc.packed is not None:
            raise invalid(f"binary {algorithm}'s desc", desc, "a MemoryDesc that is not packed")
        self._set(algorithm=algorithm, desc=desc)


class Prelu(_Entry):
    """`v * w if v < 0 else v`. The f32 slopes vary along the dims whose bits `mask` sets."""

    __match_args__ = ("mask",)
    mask: int

    def __init__(self, mask: int) -> None:
        self._set(mask=parse_int("prelu's mask", mask, 0, MAX_MASK))


class Depthwise(_Entry):
    """`v * scale[c] + shift[c]`, or `v * w[c] if v < 0 else v`, with f32 values per channel."""

    __match_args__ = ("algorithm",)
    algorithm: DepthwiseAlgorithm

    def __init__(self, algorithm: str) -> None:
        self._set(algorithm=parse_choice("depthwise algorithm", algorithm, DepthwiseAlgorithm))


PostOp = Sum | Eltwise | BinaryOp | Prelu | Depthwise


class PostOps(Value):
    """An immutable chain of at most 32 entries. Each method that adds one returns a new chain."""

    _entries: tuple[PostOp, ...]

    def __init__(self, entries: Iterable[PostOp] = ()) -> None:
        if not isinstance(entries, Iterable) or getattr(entries, "ndim", 1) == 0:
            raise invalid("post_ops", entries, "a sequence of entries")
        chain: list[PostOp] = []
        for position, entry in enumerate(entries):
            if not isinstance(entry, PostOp):
                expected = "a Sum, Eltwise, BinaryOp, Prelu or Depthwise"
                raise invalid(f"post_ops[{position}]", entry, expected)
            if position == MAX_POST_OPS:
                raise invalid(f"post_ops[{position}]", entry, f"at most {MAX_POST_OPS} entries")
            chain.append(entry)
        self._freeze(tuple(chain), _entries=tuple(chain))

    def sum(
        self, scale: float = 1.0, zero_point: int = 0, dtype: DTypeLike | None = None
    ) -> PostOps:
        """Adds what dst held before the call, so dst must be passed."""
        return PostOps((*self, Sum(scale, zero_point, dtype)))

    def eltwise(self, alg: str, alpha: float | None = None, beta: float | None = None) -> PostOps:
        """Applies a function such as "relu". Alpha and beta default to its usual form."""
        return PostOps((*self, Eltwise(alg, alpha, beta)))

    def binary(self, alg: str, desc: MemoryDesc) -> PostOps:
        """Combines the value, on the left, with an operand that comes at execution."""
        return PostOps((*self, BinaryOp(alg, desc)))

    def prelu(self, mask: int) -> PostOps:
        """Multiplies negative values by slopes that come at execution, stored channels-last."""
        return PostOps((*self, Prelu(mask)))

    def depthwise(self, alg: str) -> PostOps:
        """Per channel: "scale_shift", whose operand is a pair (scale, shift), or "prelu"."""
        return PostOps((*self, Depthwise(alg)))

    @property
    def has_sum(self) -> bool:
        return any(isinstance(entry, Sum) for entry in self)

    def check(self, dst: MemoryDesc, *, int8: bool = True) -> None:
        """Raises unless the chain suits `dst`. A sum's zero point needs an `int8` primitive."""
        sum_types = [entry.dtype or dst.dtype for entry in self if isinstance(entry, Sum)]
        for position, entry in enumerate(self):
            if isinstance(entry, Sum):
                rule = _broken_sum_rule(entry, dst.dtype, sum_types[0], int8)
            else:
                rule = _broken_shape_rule(entry, dst.dims)
            if rule:
                raise InvalidArguments(f"post_ops[{position}], {entry!r}: {rule}")

    def operand_descs(self, dst: MemoryDesc) -> tuple[tuple[MemoryDesc, ...], ...]:
        """For each entry of a checked chain, its operands: none, one, or scale and shift."""
        return tuple([_operand_descs(entry, dst) for entry in self])

    def __iter__(self) -> Iterator[PostOp]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    @overload
    def __getitem__(self, index: int) -> PostOp: ...
    @overload
    def __getitem__(self, index: slice) -> PostOps: ...
    def __getitem__(self, index: int | slice) -> PostOp | PostOps:
        return PostOps(self._entries[index]) if isinstance(index, slice) else self._entries[index]

    def _arguments(self) -> dict[str, Any]:
        return {"entries": self._entries}

    def __repr__(self) -> str:
        return f"PostOps({list(self)})" if self else "PostOps()"


def _broken_sum_rule(entry: Sum, dst: DataType, first: DataType, int8: bool) -> str | None:
    dtype = entry.dtype or dst
    if dtype.size != dst.size:
        return f"a sum rereads dst's bytes, so its type must have the size of {dst}"
    if dtype is not first:
        return f"all sums must read dst as one type, and the first reads {first}"
    if entry.zero_point and not dtype.is_integer:
        return f"a sum's zero point needs an integer type, not {dtype}"
    if entry.zero_point and not int8:
        return "a sum's zero point needs an int8 primitive"
    return None


def _broken_shape_rule(entry: PostOp, dst: tuple[int, ...]) -> str | None:
    match entry:
        case BinaryOp(_, desc) if desc.ndim != len(dst):
            return f"the operand must have the rank of dst {dst}; give it dims of 1 to broadcast"
        case BinaryOp(_, desc) if any(a not in (1, b) for a, b in zip(desc.dims, dst, strict=True)):
            return f"each of the operand's dims must be 1 or that of dst {dst}"
        case Prelu(mask) if mask >> len(dst):
            return f"the mask names a dim that dst {dst} lacks"
        case Depthwise() if len(dst) < 2:
            return f"dst {dst} has no channel dim"
    return None


def _operand_descs(entry: PostOp, dst: MemoryDesc) -> tuple[MemoryDesc, ...]:
    def masked(mask: int) -> MemoryDesc:
        dims = [dim if mask >> axis & 1 else 1 for axis, dim in enumerate(dst.dims)]
        return MemoryDesc(dims, DataType.f32, "axb")

    match entry:
        case BinaryOp(_, desc) if not desc.is_any:
            return (desc,)
        case BinaryOp(_, desc):
            like_dst = dst.like(desc.dims, desc.dtype)
            # Blocks would pad a broadcast dim, and nothing could read it as one value.
            if not dst.is_any and any(desc.dims[a] != dst.dims[a] for a, _ in dst.format.blocks):
                return (MemoryDesc(desc.dims, desc.dtype),)
            return (like_dst,)
        case Prelu(mask):
            return (masked(mask),)
        case Depthwise(algorithm):
            return (masked(0b10),) * (2 if algorithm is DepthwiseAlgorithm.scale_shift else 1)
    return ()
