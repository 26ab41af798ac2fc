"""Instructions that rearrange lanes: packs, unpacks, shuffles, permutes and blends."""

from functools import cache, partial

import numpy as np

from ..table import has_immediate
from ..vector_forms import Prepared, selection, vector
from .integer import saturated

# A lane may come from anywhere in the source, so an opmask spares no byte of it.
shuffle = partial(vector, whole=True)


def quarters(a):
    """One row for each 128 bits."""
    return a.reshape(-1, 16 // a.itemsize)


def fields(control):
    return [control >> shift & 3 for shift in (0, 2, 4, 6)]


def fixed(function):
    """A shuffle that ignores the data: shuffling the lanes' numbers once gives its pattern."""

    def make(out, *operands):
        sources = [each for each in operands if isinstance(each, np.ndarray)]
        numbers = np.arange(len(sources) * len(out), dtype=out.dtype).reshape(len(sources), -1)
        pattern = function(*numbers, *operands[len(sources) :]).ravel().astype(np.intp)

        def step():
            out[...] = np.concatenate(sources)[pattern]

        return step

    return Prepared(make)


def _pack(dtype):
    return lambda a, b: saturated(np.concatenate((quarters(a), quarters(b)), 1).ravel(), dtype)


def _unpack(half):
    return fixed(lambda a, b: quarters(np.stack((a, b), 1)).reshape(a.nbytes // 16, 2, -1)[:, half])


@cache
def _quarter_starts(lanes, per_quarter):
    return np.arange(lanes) // per_quarter * per_quarter


def _within_quarters(a, indices):
    count = 16 // a.itemsize
    return a[(indices & (count - 1)) + _quarter_starts(len(a), count)]


def _shuffle_words(first):
    def function(a, control):
        order = list(range(8))
        order[first : first + 4] = [first + field for field in fields(control)]
        return quarters(a)[:, order]

    return fixed(function)


@fixed
def _shuffle_fours(a, control):
    return a.reshape(-1, 4)[:, fields(control)]


@fixed
def _shuffle_ps(a, b, control):
    return np.hstack((quarters(a)[:, fields(control)[:2]], quarters(b)[:, fields(control)[2:]]))


@fixed
def _shuffle_quarters(a, b, control):
    picks = fields(control) if a.nbytes == 64 else [control & 1, control >> 1 & 1]
    half = len(picks) // 2
    return np.vstack((quarters(a)[picks[:half]], quarters(b)[picks[half:]]))


def _permute_halves(a, b, control):
    halves = quarters(np.concatenate((a, b)))
    return np.concatenate([halves[c & 3] * (not c & 8) for c in (control, control >> 4)])


def _align_bytes(high, low, count):
    joined = np.hstack((quarters(low), quarters(high), np.zeros_like(quarters(low))))
    return joined[:, min(count, 32) :][:, :16].ravel()


def _shift_bytes_left(a, count):
    return _align_bytes(a, np.zeros_like(a), 16 - min(count, 16))


@fixed
def _align_lanes(high, low, count):
    return np.concatenate((low, high))[count % len(low) :][: len(low)]


def _look_up(indices, *tables):
    table = np.concatenate(tables)
    return table[indices & (len(table) - 1)]


def _blend(a, b, control):
    return np.where(selection(control * 0x101, len(a)), b, a)


def _add_neighbours(a, b):
    pairs = np.hstack((quarters(a), quarters(b))).ravel()
    return pairs[::2] + pairs[1::2]


shuffle("packssdw", "i2 <- i4 i4", _pack("i2"))
shuffle("packusdw", "u2 <- i4 i4", _pack("u2"))
shuffle("packsswb", "i1 <- i2 i2", _pack("i1"))
shuffle("packuswb", "u1 <- i2 i2", _pack("u1"))
for _half, _x in enumerate("lh"):
    shuffle(f"punpck{_x}bw", "u1 <- u1 u1", _unpack(_half))
    shuffle(f"punpck{_x}wd", "u2 <- u2 u2", _unpack(_half))
    shuffle(f"punpck{_x}dq unpck{_x}ps", "u4 <- u4 u4", _unpack(_half))
    shuffle(f"punpck{_x}qdq unpck{_x}pd", "u8 <- u8 u8", _unpack(_half))

shuffle("pshufb", "u1 <- u1 i1", lambda a, b: _within_quarters(a, b) * (b >= 0))
shuffle("pshuflw", "u2 <- u2", _shuffle_words(0))
shuffle("pshufhw", "u2 <- u2", _shuffle_words(4))
shuffle("pshufd vpermilps", "u4 <- u4", _shuffle_fours, when=has_immediate)
shuffle("vpermilps", "u4 <- u4 i4", _within_quarters)
shuffle("shufps", "u4 <- u4 u4", _shuffle_ps)
shuffle("movsldup", "u4 <- u4", lambda a: a[::2].repeat(2))
shuffle("movshdup", "u4 <- u4", lambda a: a[1::2].repeat(2))
shuffle("palignr", "u1 <- u1 u1", _align_bytes)
shuffle("pslldq", "u1 <- u1", _shift_bytes_left)
shuffle("psrldq", "u1 <- u1", lambda a, count: _align_bytes(np.zeros_like(a), a, count))
shuffle("phaddd", "i4 <- i4 i4", _add_neighbours)

shuffle("vperm2i128 vperm2f128", "u4 <- u4 u4", _permute_halves)
shuffle("vshufi32x4 vshuff32x4", "u4 <- u4 u4", _shuffle_quarters)
shuffle("vshufi64x2 vshuff64x2", "u8 <- u8 u8", _shuffle_quarters)
shuffle("valignd", "u4 <- u4 u4", _align_lanes)
shuffle("valignq", "u8 <- u8 u8", _align_lanes)
shuffle("vpermq vpermpd", "u8 <- u8", _shuffle_fours, when=has_immediate)
for _x, _t in {"b": "i1", "w": "i2", "d": "i4", "ps": "i4", "q": "i8", "pd": "i8"}.items():
    shuffle(f"vperm{_x}", f"{_t} <- {_t} {_t}", _look_up)
    shuffle(f"vpermi2{_x}", f"{_t} <- {_t} {_t} {_t}", _look_up)
    shuffle(
        f"vpermt2{_x}", f"{_t} <- {_t} {_t} {_t}", lambda a, indices, b: _look_up(indices, a, b)
    )

vector("pblendw", "u2 <- u2 u2", _blend)
vector("vpblendd blendps", "u4 <- u4 u4", _blend)
vector("pblendvb", "u1 <- u1 u1 i1", lambda a, b, c: np.where(c < 0, b, a), implicit_xmm0=True)
vector("blendvps", "u4 <- u4 u4 i4", lambda a, b, c: np.where(c < 0, b, a), implicit_xmm0=True)
vector("vblendmps", "u4 <- u4 u4", lambda a, b: b, blends=True)
vector("vblendmpd", "u8 <- u8 u8", lambda a, b: b, blends=True)
