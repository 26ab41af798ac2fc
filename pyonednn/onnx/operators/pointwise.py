"""The two pointwise primitives, which activations, arithmetic and quantization become."""

from typing import Any

from pyonednn.base.errors import Unimplemented
from pyonednn.onnx.graph import (
    BYTES,
    F32,
    Builder,
    DType,
    EpilogueStep,
    Node,
    Operator,
    Quantization,
    Rewriter,
    ValueId,
)
from pyonednn.values.post_ops import Eltwise


def only_f32(*dtypes: DType | None, **_attrs: Any) -> DType:
    """The type rule of a primitive. A quantized input counts as f32."""
    for dtype in dtypes:
        if dtype is not None and dtype != F32:
            raise Unimplemented(f"it does not support tensors of {dtype}")
    return F32


MAP = Operator("Map", dtype=only_f32, is_primitive=True)
"""Only its dequantization, epilogue and quantization. With none of them, it is a copy."""

BINARY = Operator("Binary", dtype=only_f32, is_primitive=True)


def function(b: Builder, x: ValueId, algorithm: str, *parameters: float) -> ValueId:
    epilogue = (Eltwise(algorithm, *parameters),)
    return b.append(Node(MAP, (x,), (ValueId(),), (b.origin,), epilogue=epilogue))


def as_map(r: Rewriter, node: Node, *epilogue: EpilogueStep) -> ValueId:
    """Replaces a node with these steps on its first input."""
    return r.append(Node(MAP, (node.source,), node.outputs, node.origins, epilogue=epilogue))


def dequantized(r: Rewriter, x: ValueId, how: Quantization) -> ValueId:
    return r.append(Node(MAP, (x,), (ValueId(),), r.origins, dequantize={0: how}))


def only_dequantizes(node: Node) -> bool:
    """Whether it turns bytes into real values, and does no more."""
    if node.op is not MAP or not node.dequantize or node.epilogue or node.quantize:
        return False
    return node.dequantize[0].dtype in BYTES


def only_quantizes(node: Node) -> bool:
    return node.op is MAP and bool(node.quantize) and not (node.epilogue or node.dequantize)
