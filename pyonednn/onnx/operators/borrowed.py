"""The nodes that `onnx.reference` runs, since no record takes them."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from pyonednn.onnx.graph import Operator

# What moves, compares or counts, and what rounds once for each element as IEEE 754 prescribes.
EXACT = frozenset(
    """
    Abs Add ArgMax ArgMin BitCast BitShift BitwiseAnd BitwiseNot BitwiseOr BitwiseXor Cast CastLike
    Ceil CenterCropPad Clip Concat Constant ConstantOfShape DepthToSpace DequantizeLinear Div Equal
    Expand EyeLike Flatten Floor Gather GatherElements GatherND Greater GreaterOrEqual Hardmax IsInf
    IsNaN Less LessOrEqual MaxPool MaxUnpool Mod Mul Neg OneHot Pad PRelu QuantizeLinear Reciprocal
    Reshape ReverseSequence Round ScatterElements ScatterND Shape Sign Size Slice SpaceToDepth Split
    Sqrt Squeeze Sub TensorScatter TfIdfVectorizer Tile TopK Transpose Trilu Unsqueeze Where
    ArrayFeatureExtractor Binarizer LabelEncoder OneHotEncoder
    """.split()  # noqa: SIM905
)

REFERENCE = Operator(
    "onnx.reference",
    dtype=lambda *_, node: list(node.output_types.values()),
    interpret=lambda *values, node: node.evaluate(*values),
)
INEXACT_REFERENCE = replace(REFERENCE, is_reproducible=False)
RANDOM_REFERENCE = replace(INEXACT_REFERENCE, is_foldable=False)


def reference_for(operator: str, types: Iterable[Any]) -> Operator:
    """`types` are those of a node's inputs and outputs."""
    if operator.startswith("Random") or operator in ("Bernoulli", "Dropout"):
        return RANDOM_REFERENCE
    has_floats = any(not isinstance(t, np.dtype) or t.kind not in "biuO" for t in types)
    # These go through floats, whatever their types.
    is_rounded = has_floats or operator in ("Pow", "ImageDecoder", "ReduceL2", "Resize")
    return INEXACT_REFERENCE if is_rounded and operator not in EXACT else REFERENCE
