"""Convolution and PReLU in one call, with the conventions of `torch.nn.functional`.

Each call looks its primitive up by the shapes, strides and options. No tensor's values are kept,
since the caller may change them: a loop that would pack its weights once uses the primitive.
"""

from pyonednn.functional.conv_call import conv
from pyonednn.functional.prelu_call import prelu

__all__ = ["conv", "prelu"]
