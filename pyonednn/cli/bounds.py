"""The least time that a step could take, from this machine's best rates, measured on the spot."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

import numpy as np

import pyonednn as dnn
from pyonednn.cli import timing

if TYPE_CHECKING:
    from pyonednn.onnx.run.labels import StepWork

_SECONDS = 0.02  # for each rate
_ROWS, _TERMS, _COLUMNS = 1008, 768, 384  # A product that stays in L2, and that whole tiles cover.
_FEWEST_BYTES, _MOST_BYTES = 1 << 18, 1 << 26  # Below this, the time of a copy is that of its call.


class Bounds:
    def __init__(self, engine: dnn.Engine) -> None:
        self._multiplying = functools.cache(functools.partial(_seconds_to_multiply, engine))
        self._moving = functools.cache(functools.partial(_seconds_to_move, engine))

    def of(self, work: StepWork) -> tuple[float, str]:
        """The seconds, and whether "multiplications" or "bytes" set them."""
        size = min(max(1 << work.nbytes.bit_length() >> 1, _FEWEST_BYTES), _MOST_BYTES)
        multiplying = work.multiplications and self._multiplying(work.is_int8)
        return max(
            (work.multiplications * multiplying, "multiplications"),
            (work.nbytes * self._moving(size), "bytes"),
        )


def _seconds_to_multiply(engine: dnn.Engine, is_int8: bool) -> float:
    """For one multiplication of a large matmul."""
    src = np.ones((_ROWS, _TERMS), np.uint8 if is_int8 else np.float32)
    weights = np.ones((_TERMS, _COLUMNS), np.int8 if is_int8 else np.float32)
    dst = np.empty((_ROWS, _COLUMNS), src.dtype)
    pd = dnn.Matmul.PrimitiveDesc(
        src=dnn.MemoryDesc.of(src),
        weights=dnn.MemoryDesc(weights.shape, weights.dtype, "any"),
        dst=dnn.MemoryDesc.of(dst),
        engine=engine,
    )
    packed = dnn.reorder(weights, pd.weights_desc, engine=engine)
    call = functools.partial(dnn.Matmul(pd).execute, src=src, weights=packed, dst=dst)
    return timing.measure(call, _SECONDS).min_ms / 1e3 / (_ROWS * _TERMS * _COLUMNS)


def _seconds_to_move(engine: dnn.Engine, nbytes: int) -> float:
    """For one byte of a copy that reads and writes `nbytes` in all."""
    src, dst = np.ones((2, nbytes // 8), np.float32)
    desc = dnn.MemoryDesc.of(src)
    copy = dnn.Reorder(dnn.Reorder.PrimitiveDesc(src=desc, dst=desc, engine=engine))
    return timing.measure(lambda: copy.execute(src=src, dst=dst), _SECONDS).min_ms / 1e3 / nbytes
