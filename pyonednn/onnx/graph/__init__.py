"""The one graph that import builds, that every pass rewrites, and that a plan is made from."""

from pyonednn.onnx.graph.builder import Builder, Input
from pyonednn.onnx.graph.graph import Graph, bodies
from pyonednn.onnx.graph.layout import Layout
from pyonednn.onnx.graph.node import (
    EpilogueStep,
    Node,
    NodeRefusal,
    OperandStep,
    Origin,
    PastLimit,
    Rescaling,
)
from pyonednn.onnx.graph.operator import Operator
from pyonednn.onnx.graph.request import PrimitiveRequest, Role, broadcasting
from pyonednn.onnx.graph.rewriter import Rewriter
from pyonednn.onnx.graph.tensors import (
    BOOL,
    BYTES,
    F32,
    S8,
    S32,
    S64,
    U8,
    Array,
    DType,
    Quantization,
    Shape,
    TensorType,
    ValueId,
    broadcast,
    common_type,
)

__all__ = [
    "BOOL",
    "BYTES",
    "F32",
    "S8",
    "S32",
    "S64",
    "U8",
    "Array",
    "Builder",
    "DType",
    "EpilogueStep",
    "Graph",
    "Input",
    "Layout",
    "Node",
    "NodeRefusal",
    "OperandStep",
    "Operator",
    "Origin",
    "PastLimit",
    "PrimitiveRequest",
    "Quantization",
    "Rescaling",
    "Rewriter",
    "Role",
    "Shape",
    "TensorType",
    "ValueId",
    "bodies",
    "broadcast",
    "broadcasting",
    "common_type",
]
