"""The operators that NumPy runs: shape arithmetic, constants, and cheap steps between layers.

Each gives the same bits on every CPU. None takes a transcendental, and sums go in a fixed order.
"""

from collections.abc import Sequence

import numpy as np

from pyonednn.onnx.glue import elementwise, moving, reductions
from pyonednn.onnx.glue.elementwise import quantized_type
from pyonednn.onnx.glue.moving import pad_widths, pick
from pyonednn.onnx.glue.reductions import reduced_axes
from pyonednn.onnx.graph import Array, Node

__all__ = [
    "OPERATORS",
    "RESHAPES",
    "VIEWS",
    "evaluate",
    "pad_widths",
    "pick",
    "quantized_type",
    "reduced_axes",
]

OPERATORS = elementwise.OPERATORS | moving.OPERATORS | reductions.OPERATORS

RESHAPES = ("Flatten", "Reshape", "Squeeze", "Unsqueeze")
VIEWS = (*RESHAPES, "Dropout", "Expand", "Slice", "Split", "Transpose", "TransposeMatrices")
"""The operators whose outputs NumPy can often make without a copy."""


def evaluate(node: Node, arrays: Sequence[Array | None]) -> list[Array]:
    """The node's outputs. They may be views of `arrays`."""
    results = OPERATORS[node.op](*arrays, **node.attrs)
    return [np.asarray(r) for r in (results if isinstance(results, list) else [results])]
