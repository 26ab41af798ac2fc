"""The definition of each primitive in plain NumPy. It shares no arithmetic with the kernels.

Every function takes logical arrays, returns new ones, and changes none of its arguments. All but
PReLU and the gradients end in the steps of `pyonednn.reference.output`, and take these keywords:

    dtype        dst's type
    scales       values by tensor name, as in `execute`
    zero_points  likewise
    attr         the post-op chain and the rounding mode; its masks are optional
    post_ops     the chain's operands, by position
    dst          dst's old values, for a sum

Without a mask in `attr`, one value serves a whole tensor and several go along its channels.
"""

from pyonednn.reference.attentions import attention
from pyonednn.reference.convolutions import (
    convolution,
    convolution_backward_data,
    convolution_backward_weights,
    deconvolution,
)
from pyonednn.reference.matrices import matmul
from pyonednn.reference.pointwise import binary, eltwise, prelu, prelu_backward, reorder
from pyonednn.reference.pools import pooling
from pyonednn.reference.resamplings import resampling
from pyonednn.reference.rows import group_normalization, layer_normalization, reduction, softmax

__all__ = [
    "attention",
    "binary",
    "convolution",
    "convolution_backward_data",
    "convolution_backward_weights",
    "deconvolution",
    "eltwise",
    "group_normalization",
    "layer_normalization",
    "matmul",
    "pooling",
    "prelu",
    "prelu_backward",
    "reduction",
    "reorder",
    "resampling",
    "softmax",
]
