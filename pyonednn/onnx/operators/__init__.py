"""One record for each operator, in a file for each family. `OPERATORS` has those of ONNX."""

from pyonednn.onnx.operators import (
    activations,
    arithmetic,
    copies,
    normalizations,
    pointwise,
    pools,
    products,
    qoperators,
    quantization,
    reductions,
    resize,
    sources,
    views,
)
from pyonednn.onnx.operators.pointwise import MAP
from pyonednn.onnx.operators.registry import OPERATORS

__all__ = [
    "MAP",
    "OPERATORS",
    "activations",
    "arithmetic",
    "copies",
    "normalizations",
    "pointwise",
    "pools",
    "products",
    "qoperators",
    "quantization",
    "reductions",
    "resize",
    "sources",
    "views",
]
