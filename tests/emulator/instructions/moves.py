"""Vector loads, stores, inserts, extracts, broadcasts, width changes and gathers."""

from functools import partial

import numpy as np

from ..machine import MASK64, STAGED_SOURCE
from ..operands import REGISTERS, Kind, address_register, addresser
from ..table import defines, has_memory, is_store
from ..vector_forms import Prepared, clearer, mask_of, selection, sequence, vector
from .integer import saturated


@Prepared
def copy(out, source):
    return partial(out.data.cast("B").__setitem__, slice(None), source.data.cast("B"))


@Prepared
def cast(out, source):
    # NumPy's 1-D assignment mishandles an overlap between arrays of different item sizes.
    return lambda: out.__setitem__(..., source.copy())


def repeat(count):
    return Prepared(lambda out, a: partial(out.reshape(-1, count).__setitem__, ..., a[:count]))


def insert(count):
    def function(a, b, position):
        result = a.copy()
        result.reshape(-1, count)[position % (len(a) // count)] = b[:count]
        return result

    return function


def extract(count):
    return lambda a, position: a.reshape(-1, count)[position % (len(a) // count)]


def _insert_ps(a, b, control):
    result = insert(1)(a, b[(control >> 6) % len(b) :], control >> 4)
    return np.where(selection(control & 15, 4), 0, result)


vector("movups movdqu lddqu vmovdqu32", "u4 <- u4", copy, aligned=False)
vector("movupd vmovdqu64", "u8 <- u8", copy, aligned=False)
vector("vmovdqu8", "u1 <- u1", copy)
vector("vmovdqu16", "u2 <- u2", copy)
vector("movaps movdqa vmovdqa32 movntps movntdq", "u4 <- u4", copy, aligned=True)
vector("movapd vmovdqa64", "u8 <- u8", copy, aligned=True)
vector("movd", "u4 <- u4", copy, converts=True)
vector("movq", "u8 <- u8", copy, converts=True, lanes=1)
vector("movss", "u4 <- u4", copy, when=has_memory, converts=True)
vector("movsd", "u8 <- u8", copy, when=has_memory, converts=True)
vector("movss", "u4 <- u4 u4", lambda a, b: insert(1)(a, b, 0), scalar=True)
vector("movsd", "u8 <- u8 u8", lambda a, b: insert(1)(a, b, 0), scalar=True)
vector("movlps", "u8 <- u8", lambda a: a[0], when=is_store)
vector("movhps", "u8 <- u8", lambda a: a[1], when=is_store)
vector("movlps", "u8 <- u8 u8", lambda a, b: (b[0], a[1]))
vector("movhps movlhps", "u8 <- u8 u8", lambda a, b: (a[0], b[0]))
vector("movhlps", "u8 <- u8 u8", lambda a, b: (b[1], a[1]))
vector("insertps", "u4 <- u4 u4", _insert_ps)
vector("extractps", "u4 <- u4", extract(1))
vector("movmskps", "u4 <- i4", lambda a: mask_of(a < 0))
vector("pmovmskb", "u4 <- i1", lambda a: mask_of(a < 0))
vector("vbroadcastss", "u4 <- u4", repeat(1))
vector("vbroadcastsd", "u8 <- u8", repeat(1))

_BYTES = {"b": 1, "w": 2, "d": 4, "q": 8}
for _letter, _size in _BYTES.items():
    _t = f"u{_size}"
    vector(f"pinsr{_letter}", f"{_t} <- {_t} {_t}", insert(1))
    vector(f"pextr{_letter}", f"{_t} <- {_t}", extract(1))
    vector(f"vpbroadcast{_letter}", f"{_t} <- {_t}", repeat(1))

_PARTS = {
    "128": ("u4", 4),
    "32x4": ("u4", 4),
    "32x8": ("u4", 8),
    "64x2": ("u8", 2),
    "64x4": ("u8", 4),
}
for _part, (_t, _count) in _PARTS.items():
    vector(f"vinsertf{_part} vinserti{_part}", f"{_t} <- {_t} {_t}", insert(_count), whole=True)
    vector(f"vextractf{_part} vextracti{_part}", f"{_t} <- {_t}", extract(_count), whole=True)
    vector(f"vbroadcastf{_part} vbroadcasti{_part}", f"{_t} <- {_t}", repeat(_count))

for _short, _long in ("bw", "bd", "wd", "dq"):
    _s, _l = _BYTES[_short], _BYTES[_long]
    _converts = partial(vector, converts=True)
    _converts(f"pmovzx{_short}{_long}", f"u{_l} <- u{_s}", cast)
    _converts(f"pmovsx{_short}{_long}", f"i{_l} <- i{_s}", cast)
    _converts(f"vpmov{_long}{_short}", f"u{_s} <- u{_l}", cast)
    _converts(f"vpmovs{_long}{_short}", f"i{_s} <- i{_l}", partial(saturated, dtype=f"i{_s}"))
    _converts(f"vpmovus{_long}{_short}", f"u{_s} <- u{_l}", partial(saturated, dtype=f"u{_s}"))


@defines("vzeroupper")
def _zero_upper(machine, instruction, operands):
    return partial(machine.vectors[:16, 16:].fill, 0)


@defines("vzeroall")
def _zero_all(machine, instruction, operands):
    return partial(machine.vectors[:16].fill, 0)


@defines("vmaskmovps vpmaskmovd")
def _move_by_signs(machine, instruction, operands):
    destination, selector, source = operands
    size, memory, address = selector.size, machine.memory, addresser(machine, instruction)
    signs = machine.view(selector.value, size, "i4")
    if destination.kind is Kind.MEMORY:
        data = machine.raw(source.value, 0, size)
        return lambda: memory.write_lanes(address(), data, mask_of(signs < 0), 4)
    staged, target = machine.raw(STAGED_SOURCE, 0, 64), machine.raw(destination.value, 0, 64)

    def load():
        memory.read_lanes(address(), staged, mask_of(signs < 0), 4)
        target[:] = staged

    return sequence([clearer(machine, STAGED_SOURCE, 0), load])


@defines("vpgatherdd vgatherdps")
def _gather(machine, instruction, operands):
    _, register, size = operands[0]
    target = machine.raw(register, 0, 64)
    indices = machine.view(REGISTERS[instruction.memory_index].value, size, "i4")
    base, scale = address_register(instruction.memory_base), instruction.memory_index_scale

    def read_mask():
        if instruction.has_op_mask:
            return machine.masks[REGISTERS[instruction.op_mask].value]
        return mask_of(machine.view(operands[2].value, size, "i4") < 0)

    def clear_mask():
        if instruction.has_op_mask:
            machine.masks[REGISTERS[instruction.op_mask].value] = 0
        else:
            machine.vectors[operands[2].value] = 0

    def step():
        mask, origin = read_mask(), machine.gpr[base] + instruction.memory_displacement
        for lane, index in enumerate(indices.tolist()):
            if mask >> lane & 1:
                address = (origin + index * scale) & MASK64
                target[4 * lane : 4 * lane + 4] = machine.memory.readable(address, 4)
        target[size:] = bytes(64 - size)
        clear_mask()

    return step
