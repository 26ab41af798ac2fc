"""Floating-point arithmetic, comparisons and conversions.

rcpps and rsqrtps are absent on purpose: their bits differ between CPUs, so no kernel may use them.
"""

from functools import cache, partial

import numpy as np

from ..float_rules import (
    NEAREST,
    TO_INTEGRAL,
    TOWARD_ZERO,
    arithmetic,
    bf16_pair,
    bits,
    flushing_multiply_add,
    fused_multiply_add,
    moderate,
    narrowed,
    quieted,
    to_bf16,
)
from ..table import is_legacy
from ..vector_forms import Prepared, vector
from .shuffles import quarters


def _first_lane(function):
    return lambda a, b: np.concatenate((function(a[:1], b[:1]), a[1:]))


_BINARY = {
    "add": arithmetic(np.add),
    "sub": arithmetic(np.subtract),
    "mul": arithmetic(np.multiply),
    "div": arithmetic(np.divide),
    # The second source wins on a NaN and between zeros.
    "min": lambda a, b: np.where(a < b, a, b),
    "max": lambda a, b: np.where(a > b, a, b),
}
for _name, _function in _BINARY.items():
    vector(f"{_name}ps", "f4 <- f4 f4", _function)
    vector(f"{_name}pd", "f8 <- f8 f8", _function)
    vector(f"{_name}ss", "f4 <- f4 f4", _first_lane(_function), scalar=True)
    vector(f"{_name}sd", "f8 <- f8 f8", _first_lane(_function), scalar=True)

_square_root = arithmetic(np.sqrt)
vector("sqrtps", "f4 <- f4", _square_root)
vector("sqrtss", "f4 <- f4 f4", _first_lane(lambda a, b: _square_root(b)), scalar=True)


def _add_neighbours(a, b):
    pairs = np.hstack((quarters(a), quarters(b))).ravel()
    return _BINARY["add"](pairs[::2], pairs[1::2])


vector("haddps", "f4 <- f4 f4", _add_neighbours)

# The relations for which predicates 0 to 15 hold. 16 to 31 differ only in what they signal.
_PREDICATES = ("=", "<", "<=", "?", "<>?", "=>?", ">?", "<=>")
_PREDICATES += ("=?", "<?", "<=?", "", "<>", "=>", ">", "<=>?")
_RELATIONS = {
    "<": np.less,
    "=": np.equal,
    ">": np.greater,
    "?": lambda a, b: np.isnan(a) | np.isnan(b),
}


def _compare(a, b, predicate):
    holds = np.zeros(len(a), bool)
    for relation in _PREDICATES[predicate & 15]:
        holds |= _RELATIONS[relation](a, b)
    return holds


for _name, _types in (("cmpps", "? <- f4 f4"), ("cmppd", "? <- f8 f8")):
    vector(_name, _types, lambda a, b, predicate: _compare(a, b, predicate & 7), is_legacy)
    vector(_name, _types, _compare)

# An f64's top byte when it is zero, or finite and well above f32's subnormals.
_ORDINARY_TOP_BYTES = bytes(sign | top for sign in (0, 0x80) for top in (0, *range(0x39, 0x7F)))


@cache
def _fma_workspace(lanes):
    each_lane = sum(1 << 64 * lane for lane in range(lanes))
    low_bits, halfway, carry = (each_lane * word for word in ((1 << 29) - 1, 1 << 28, 1 << 29))
    return np.empty(lanes), np.empty(lanes), low_bits, halfway, carry


def _fused(order, product_sign, addend_sign):
    """Computes in f64. Rounding twice can only mislead on a tie or a subnormal, which, with
    NaNs, are left to the slow and exact definition."""

    def make(out, *sources):
        x, y, z = (sources[int(digit) - 1] for digit in order)
        total, term, low_bits, halfway, carry = _fma_workspace(len(out))
        multiply, combine = np.multiply, np.add if addend_sign > 0 else np.subtract

        def step():
            total[...] = x
            term[...] = y
            multiply(total, term, total)
            if product_sign < 0:
                np.negative(total, total)
            term[...] = z
            raw = combine(total, term, total).tobytes()
            off_halfway = (int.from_bytes(raw, "little") & low_bits ^ halfway) + low_bits
            if off_halfway & carry != carry or raw[7::8].translate(None, _ORDINARY_TOP_BYTES):
                out[...] = fused_multiply_add(x, y, z, product_sign, addend_sign)
            else:
                out[...] = total

        return step

    return Prepared(make)


for _name, _signs in {"madd": (1, 1), "msub": (1, -1), "nmadd": (-1, 1), "nmsub": (-1, -1)}.items():
    for _order in ("132", "213", "231"):
        vector(f"vf{_name}{_order}ps", "f4 <- f4 f4 f4", _fused(_order, *_signs))


def _mode_of(control):
    return NEAREST if control & 4 else control & 3


def _round(a, control):
    scale = 2.0 ** (control >> 4)
    return TO_INTEGRAL[_mode_of(control)](a.astype("f8") * scale) / scale


def _to_int32(a, mode=NEAREST):
    integral = TO_INTEGRAL[mode](a)
    return np.where(abs(integral) < 2.0**31, integral, -(2.0**31))


def _from_int32(a, mode=NEAREST):
    return narrowed(a.astype("f8"), "f4", mode)


def _of_qword(instruction, operands):
    return operands[-1].size == 8


def _to_f16(a, control):
    nan = bits(a) >> 16 & 0x8000 | 0x7E00 | bits(a) >> 13 & 0x3FF
    return np.where(np.isnan(a), nan, bits(narrowed(a, "f2", _mode_of(control))))


def _dot_bf16(accumulator, a, b):
    (a_low, a_high), (b_low, b_high) = bf16_pair(a), bf16_pair(b)
    if moderate(np.concatenate((accumulator, a_low, a_high, b_low, b_high))):
        return accumulator + a_high * b_high + a_low * b_low
    return flushing_multiply_add(a_low, b_low, flushing_multiply_add(a_high, b_high, accumulator))


vector("roundps", "f4 <- f4", lambda a, control: _round(a, control & 15))
vector("vrndscaleps", "f4 <- f4", _round)
vector("cvtps2dq", "i4 <- f4", _to_int32, rounds=True)
vector("cvttps2dq", "i4 <- f4", partial(_to_int32, mode=TOWARD_ZERO))
vector("cvtdq2ps", "f4 <- i4", _from_int32, rounds=True)
vector("cvtps2pd", "f8 <- f4", lambda a: a.astype("f8"), converts=True)
vector("cvtpd2ps", "f4 <- f8", lambda a: a.astype("f4"), converts=True)
vector("cvtdq2pd", "f8 <- i4", lambda a: a.astype("f8"), converts=True)
vector("cvtsd2ss", "f4 <- f4 f8", _first_lane(lambda a, b: b.astype("f4")), scalar=True)
vector("cvtsi2sd", "f8 <- f8 i8", _first_lane(lambda a, b: b.astype("f8")), _of_qword, scalar=True)
vector("vcvtph2ps", "f4 <- f2", lambda a: quieted(a.astype("f4")), converts=True)
vector("vcvtps2ph", "u2 <- f4", _to_f16, converts=True)
vector("vcvtneps2bf16", "u2 <- f4", to_bf16, converts=True)
vector("vcvtne2ps2bf16", "u2 <- f4 f4", lambda a, b: to_bf16(np.concatenate((b, a))), whole=True)
vector("vdpbf16ps", "f4 <- f4 u4 u4", _dot_bf16)
