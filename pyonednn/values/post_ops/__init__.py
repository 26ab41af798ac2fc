"""The chain of steps that a primitive applies to its f32 result before it stores it."""

from pyonednn.values.post_ops.algorithms import (
    BinaryAlgorithm,
    DepthwiseAlgorithm,
    EltwiseAlgorithm,
)
from pyonednn.values.post_ops.chain import MAX_POST_OPS, PostOps
from pyonednn.values.post_ops.entries import (
    MAX_MASK,
    BinaryOp,
    Depthwise,
    Eltwise,
    Lookup,
    PostOp,
    Prelu,
    Rescale,
    Sum,
)

__all__ = [
    "MAX_MASK",
    "MAX_POST_OPS",
    "BinaryAlgorithm",
    "BinaryOp",
    "Depthwise",
    "DepthwiseAlgorithm",
    "Eltwise",
    "EltwiseAlgorithm",
    "Lookup",
    "PostOp",
    "PostOps",
    "Prelu",
    "Rescale",
    "Sum",
]
