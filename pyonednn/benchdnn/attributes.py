"""The values of `--attr-scales`, `--attr-zero-points` and `--attr-post-ops`."""

import contextlib
import re
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple, TypeVar

import numpy as np

from pyonednn.base.errors import InvalidArguments, Unimplemented, invalid
from pyonednn.benchdnn.layouts import Layout, layout_of, parse_layout, spell_layout
from pyonednn.values.data_types import DataType
from pyonednn.values.memory import MemoryDesc
from pyonednn.values.post_ops import (
    BinaryAlgorithm,
    BinaryOp,
    Depthwise,
    Eltwise,
    EltwiseAlgorithm,
    Lookup,
    PostOp,
    PostOps,
    Prelu,
    Rescale,
    Sum,
)

_Number = TypeVar("_Number", int, float)

_TENSORS = {"src": "src", "wei": "weights", "dst": "dst"}
_ARGUMENTS = {tensor: argument for argument, tensor in _TENSORS.items()}
_MASKS = {"common": 0, "per_oc": 2, "per_ocic": 3, "per_dim_01": 3}
_MASKS |= {f"per_dim_{axis}": 1 << axis for axis in range(4)}
_OTHER_TYPES = ("f64", "f8_e5m2", "f8_e4m3", "f4_e2m1", "f4_e3m0", "e8m0", "s4", "u4")
_NO_FUSED_CONVOLUTION = "there is no fused depthwise convolution, dw"
_GROUPS = re.compile("[0-9]+(x[0-9]+)+")
_JOINER = re.compile(r"\+(?![0-9.])")  # Not the sign in 1e+5.


def parse_number(kind: Callable[[str], _Number], name: str, text: str) -> _Number:
    try:
        return kind(text)
    except ValueError:
        raise invalid(name, text, "an integer" if kind is int else "a number") from None


def parse_type(text: str, name: str = "type") -> DataType:
    if text in _OTHER_TYPES:
        raise Unimplemented(f"there is no type {text}")
    return DataType.of(text, name)


def _checked_policy(text: str) -> str:
    if text not in (*_MASKS, "per_tensor") and not re.fullmatch("[0-9]{1,4}", text):
        raise invalid("policy", text, f"{', '.join(_MASKS)}, per_tensor or a mask")
    return text


def _mask(policy: str, rank: int, channel_masks: Mapping[str, int] | None = None) -> int:
    named = {**_MASKS, "per_tensor": (1 << rank) - 1, **(channel_masks or {})}
    return named[policy] if policy in named else int(policy)


class QuantizationOption(NamedTuple):
    """One tensor's scales or zero points. Without a value, the values are the runner's choice."""

    tensor: str
    policy: str
    value: float | None = None

    def mask(self, rank: int, channel_masks: Mapping[str, int]) -> int:
        return _mask(self.policy, rank, channel_masks)

    def __str__(self) -> str:
        value = "" if self.value is None else f":{self.value}"
        return f"{_ARGUMENTS[self.tensor]}:{self.policy}{value}"


def parse_quantization(kind: Callable[[str], float], text: str) -> tuple[QuantizationOption, ...]:
    """`kind` is float for scales and int for zero points."""
    entries = (_parse_quantization_entry(kind, entry) for entry in _JOINER.split(text))
    return tuple({entry.tensor: entry for entry in entries}.values())


def _parse_quantization_entry(kind: Callable[[str], float], entry: str) -> QuantizationOption:
    argument, *fields = entry.split(":")
    if argument.startswith("attr_post_op_dw_"):
        raise Unimplemented(_NO_FUSED_CONVOLUTION)
    tensor = _TENSORS.get("src" if argument == "src0" else argument)
    if tensor is None or not fields:
        raise invalid("entry", entry, "src, wei or dst, then :POLICY or :common:VALUE")
    policy, value = _checked_policy(fields.pop(0)), None
    if fields and policy in ("common", "0"):
        value = parse_number(kind, "value", fields.pop(0))
    if len(fields) == 2 and _GROUPS.fullmatch(fields[1]):
        raise Unimplemented("there are no groups of scales or zero points along K")
    if len(fields) > 1 or not set(fields) <= {*DataType, *_OTHER_TYPES}:
        raise invalid("entry", entry, "a value only with the policy common, then at most a type")
    what, own_type = ("scales", "f32") if kind is float else ("zero points", "s32")
    if fields not in ([], [own_type]):
        raise Unimplemented(f"{what} are {own_type}, not {fields[0]}")
    return QuantizationOption(tensor, policy, value)


def quantization_of(masks: Mapping[str, int]) -> tuple[QuantizationOption, ...]:
    """A convolution's masks are 0 or one of two for each tensor, which all have names."""
    varying = {"src": "per_dim_1", "weights": "per_oc", "dst": "per_dim_1"}
    return tuple(
        QuantizationOption(name, varying[name] if m else "common") for name, m in masks.items()
    )


class _Binary(NamedTuple):
    algorithm: BinaryAlgorithm
    dtype: DataType
    policy: str = "common"
    layout: Layout = "any"


class _Prelu(NamedTuple):
    policy: str = "common"


# Two kinds of post-op cannot be made before dst's dims are known.
Entry = Sum | Eltwise | Depthwise | _Binary | _Prelu


def parse_post_ops(text: str) -> tuple[Entry, ...]:
    return tuple(_parse_entry(*entry.split(":")) for entry in _JOINER.split(text))


def _parse_entry(name: str, *fields: str) -> Entry:
    def completed(form: str, *defaults: str) -> tuple[str, ...]:
        if len(fields) > len(defaults):
            raise invalid("post-op", ":".join((name, *fields)), name + form)
        return (*fields, *defaults[len(fields) :])

    if name == "sum":
        scale, zero_point, dtype = completed("[:SCALE[:ZERO_POINT[:TYPE]]]", "1", "0", "undef")
        return Sum(
            parse_number(float, "sum's scale", scale),
            parse_number(int, "sum's zero point", zero_point),
            None if dtype == "undef" else parse_type(dtype, "sum's type"),
        )
    if name == "prelu":
        return _Prelu(_checked_policy(*completed("[:POLICY]", "common")))
    if name.startswith("depthwise_"):
        return Depthwise(name, *completed(" alone"))
    if name == "dw" or name.startswith("dw_"):
        raise Unimplemented(_NO_FUSED_CONVOLUTION)
    match _algorithm(name):
        case EltwiseAlgorithm() as function:
            # The third field was once a scale. Batch files still have it, and benchdnn ignores it.
            numbers = completed("[:ALPHA[:BETA]]", "0", "0", "1")
            alpha, beta, _ = (parse_number(float, name, number) for number in numbers)
            return Eltwise(function, alpha, beta)
        case BinaryAlgorithm() as operation:
            dtype, policy, tag = completed(":TYPE[:POLICY[:TAG]]", "", "common", "any")
            operand = parse_type(dtype, f"{name}'s type")
            return _Binary(operation, operand, _checked_policy(policy), parse_layout(tag))


def _algorithm(name: str) -> EltwiseAlgorithm | BinaryAlgorithm:
    for kind in (EltwiseAlgorithm, BinaryAlgorithm):
        with contextlib.suppress(InvalidArguments):
            return kind(name)
    names = ("sum", "prelu", "depthwise_scale_shift", "depthwise_prelu")
    known = ", ".join((*names, *EltwiseAlgorithm, *BinaryAlgorithm))
    raise invalid("post-op", name, f"one of {known}")


def post_ops_for(entries: Iterable[Entry], dst: tuple[int, ...]) -> PostOps:
    def resolved(entry: Entry) -> PostOp:
        if not isinstance(entry, (_Binary, _Prelu)):
            return entry
        mask = _mask(entry.policy, len(dst))
        if isinstance(entry, _Prelu):
            return Prelu(mask)
        if mask >> len(dst):
            raise invalid(f"{entry.algorithm}'s mask", mask, f"no dim that dst {dst} lacks")
        dims = [dim if mask >> axis & 1 else 1 for axis, dim in enumerate(dst)]
        return BinaryOp(entry.algorithm, MemoryDesc(dims, entry.dtype, entry.layout))

    return PostOps(map(resolved, entries))


def entries_of(post_ops: PostOps) -> tuple[Entry, ...]:
    """benchdnn lacks a model's own two: a rescale is stated as its product, and a lookup is not."""

    def unresolved(op: Sum | Eltwise | BinaryOp | Prelu | Depthwise | Rescale) -> Entry:
        if isinstance(op, Rescale):
            return _Binary(BinaryAlgorithm.mul, DataType.f32, "per_oc")
        if isinstance(op, BinaryOp):
            mask = sum(1 << axis for axis, dim in enumerate(op.desc.dims) if dim != 1)
            return _Binary(op.algorithm, op.desc.dtype, str(mask), layout_of(op.desc))
        return _Prelu(str(op.mask)) if isinstance(op, Prelu) else op

    return tuple([unresolved(op) for op in post_ops if not isinstance(op, Lookup)])


def spell_post_op(entry: Entry) -> str:
    """Fields at the end that have their defaults are left out."""
    match entry:
        case Sum(scale, zero_point, dtype):
            fields = ["sum", _f32(scale), str(zero_point), dtype or "undef"]
            defaults = ["1", "0", "undef"]
        case Eltwise(function, alpha, beta):
            fields, defaults = [function, _f32(alpha), _f32(beta)], ["0", "0"]
        case Depthwise(algorithm):
            fields, defaults = [f"depthwise_{algorithm}"], []
        case _Prelu(policy):
            fields, defaults = ["prelu", policy], ["common"]
        case _Binary(operation, operand, policy, layout):
            fields = [operation, operand, policy, spell_layout(layout)]
            defaults = ["common", "any"]
    while defaults and fields[-1] == defaults.pop():
        fields.pop()
    return ":".join(fields)


def _f32(value: float) -> str:
    """The shortest text that gives the same f32."""
    return str(np.float32(value)).replace("+", "").removesuffix(".0")
