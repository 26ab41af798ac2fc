"""STFT, as the product of a signal's frames with a table of waves."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from pyonednn.base.errors import InvalidArguments, Unimplemented, invalid
from pyonednn.onnx.graph import (
    F32,
    Array,
    Builder,
    Graph,
    Input,
    Layout,
    Node,
    Operator,
    Rewriter,
    Shape,
    ValueId,
)
from pyonednn.onnx.operators.pointwise import BINARY, only_f32
from pyonednn.onnx.operators.products import MATMUL
from pyonednn.onnx.operators.registry import define
from pyonednn.onnx.operators.series import sine
from pyonednn.onnx.operators.views import RESHAPE

LONGEST_FRAME = 4096
"""The table grows with its square."""


def _framed(signal: Shape, *, step: int, length: int) -> Shape:
    return signal[0], (signal[1] - length) // step + 1, length, signal[2]


def _frames_view(node: Node, graph: Graph, layout: Layout) -> list[Layout]:
    batch, sample, part = layout.strides
    strides = (batch, sample * node.attrs["step"], sample, part)
    return [Layout(graph.shape(node.output), strides, layout.offset)]


_FRAMES = Operator("Frames", shape=_framed, view=_frames_view)


def _sines(quarters: Array, length: int) -> Array:
    """`sin(pi / 2 * quarters / length)`."""
    rising = length - np.abs((quarters + length) % (4 * length) - 2 * length)
    return sine(rising * (math.pi / 2 / length)).astype(F32)


def _waves(length: int, parts: int, bins: int) -> Array:
    """From each sample's real and imaginary part to each bin's."""
    quarters = 4 * np.arange(length)
    sin, cos = _sines(quarters, length), _sines(quarters + length, length)
    rotations = np.array([[cos, 0 - sin], [sin, cos]])[:parts]
    turns = np.outer(np.arange(length), np.arange(bins)) % length
    return rotations[:, :, turns].transpose(2, 0, 3, 1).reshape(length * parts, 2 * bins)


def _load_stft(
    b: Builder,
    signal: ValueId,
    step: ValueId,
    window: Input = None,
    length: Input = None,
    *,
    onesided: int = 1,
) -> ValueId:
    parameters = {"step": b.integers(step), "length": b.integers(length) or ()}
    return b.add(_STFT, signal, window, **parameters, onesided=onesided)


def _sizes(
    signal: Shape, window: Shape | None, step: Sequence[int], length: Sequence[int], onesided: int
) -> tuple[int, int, int]:
    """The step, the length of a frame, and the number of bins."""
    if len(signal) != 3 or signal[2] not in (1, 2):
        raise invalid("the signal's shape", signal, "(N, L, 1), or (N, L, 2) for a complex one")
    frame = tuple(length) or window or signal[1:2]
    if len(step) != 1 or len(frame) != 1 or window not in (None, frame):
        raise InvalidArguments("expected one step, one frame length, and a window of that length")
    if step[0] < 1 or not 1 <= frame[0] <= signal[1]:
        raise InvalidArguments(f"cannot cut {signal} into frames of {frame[0]} every {step[0]}")
    count = int(frame[0])
    return int(step[0]), count, count // 2 + 1 if onesided else count


def _spectra(signal: Shape, window: Shape | None, **attrs: Any) -> Shape:
    step, length, bins = _sizes(signal, window, **attrs)
    return (*_framed(signal, step=step, length=length)[:2], bins, 2)


def _lower_stft(r: Rewriter, node: Node) -> ValueId:
    signal, window = node.arguments(r.graph.shape)
    step, length, bins = _sizes(signal, window, **node.attrs)
    if length > LONGEST_FRAME:
        raise Unimplemented(f"its frames have {length} samples, and at most {LONGEST_FRAME} run")
    frames, parts = r.add(_FRAMES, node.source, step=step, length=length), int(signal[2])
    if window:
        column = r.add(RESHAPE, node.input(1), shape=(length, 1))
        frames = r.add(BINARY, frames, column, algorithm="mul")
    rows = r.add(RESHAPE, frames, shape=(*r.graph.shape(frames)[:2], length * parts), allowzero=1)
    spectra = r.add(MATMUL, rows, r.graph.add_constant(_waves(length, parts, bins)))
    return r.add(RESHAPE, spectra, shape=r.graph.shape(node.output), allowzero=1)


_STFT = define("STFT", load=_load_stft, dtype=only_f32, shape=_spectra, lower=_lower_stft)
