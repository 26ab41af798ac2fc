"""Draws the convolutions that Winograd takes, and models `winograd_8bit` in NumPy."""

import numpy as np
from hypothesis import strategies as st

import pyonednn as dnn
from support import convolutions

_BT = np.array([[1, 0, -1, 0], [0, 1, 1, 0], [0, -1, 1, 0], [0, 1, 0, -1]])
_G = np.array([[1, 0, 0], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0, 0, 1]])
_AT = np.array([[1, 1, 1, 0], [0, 1, -1, -1]])


@st.composite
def _axes(draw, longest):
    size = draw(st.integers(1, longest))
    left = draw(st.sampled_from((1, 0, 1, 2, 7)))
    right = max(draw(st.sampled_from((left, 0, 1, 3))), 3 - size - left)
    return size, size + left + right - 2, 3, 1, 0, left, right


def requests(algorithm, inputs, outputs, image, chain=3):
    """`inputs` draws a count. `outputs` and `image` are upper bounds."""
    return convolutions.requests(
        st.tuples(st.just(1), inputs, st.integers(1, outputs)),
        chain=chain,
        spatial=st.tuples(_axes(image), _axes(image)),
        weights_zero_points=False,
    ).map(lambda request: request | {"algorithm": algorithm})


def describe(algorithm, inputs=64, outputs=64, image=(1, 28, 28), **changes):
    """A usual layer's descriptor. `image` is the batch, the height and the width."""
    request = {
        "src": dnn.MemoryDesc((image[0], inputs, *image[1:]), "u8", "nhwc"),
        "weights": dnn.MemoryDesc((outputs, inputs, 3, 3), "s8", "any"),
        "dst": "u8",
        "padding_l": 1,
        "algorithm": algorithm,
    }
    return dnn.ConvolutionForward.PrimitiveDesc(**request | changes)


def approximate_sums(src, weights, padding_l=(1, 1), padding_r=(1, 1)):
    """What `winograd_8bit` hands to the epilogue, as s32."""
    rows, pixels = np.add(src.shape[2:], padding_l) + padding_r - 2
    quarters = np.minimum(np.rint(src / 4), np.iinfo(src.dtype).max // 4)
    sides = [(left, right + 1) for left, right in zip(padding_l, padding_r, strict=True)]
    padded = np.pad(quarters, [(0, 0), (0, 0), *sides])
    patches = np.lib.stride_tricks.sliding_window_view(padded, (4, 4), (2, 3))[:, :, ::2, ::2]
    v = _BT @ patches @ _BT.T
    u = np.rint(4 / 9 * (_G @ weights.reshape(weights.shape[-4:]) @ _G.T))
    y = 9 * _AT @ np.einsum("ncyxij,ocij->noyxij", v, u, optimize=True) @ _AT.T
    images, outputs, down, across = y.shape[:4]
    y = y.swapaxes(3, 4).reshape(images, outputs, 2 * down, 2 * across)
    return y[:, :, :rows, :pixels].astype(np.int64).astype(np.int32)
