"""The two pointwise primitives, which activations, arithmetic and quantization become."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from pyonednn.base.errors import Unimplemented
from pyonednn.onnx.graph import (
    BYTES,
    F32,
    Builder,
    DType,
    EpilogueStep,
    Graph,
    Node,
    OperandStep,
    Operator,
    PrimitiveRequest,
    Quantization,
    Rewriter,
    Role,
    ValueId,
    broadcasting,
)
from pyonednn.primitives.pointwise.binary import Binary
from pyonednn.primitives.pointwise.reorder import Reorder
from pyonednn.values.post_ops import Eltwise


def only_f32(*dtypes: DType | None, **_attrs: Any) -> DType:
    """The type rule of a primitive. A quantized input counts as f32."""
    for dtype in dtypes:
        if dtype is not None and dtype != F32:
            raise Unimplemented(f"it does not support tensors of {dtype}")
    return F32


def _reorder(node: Node, graph: Graph) -> PrimitiveRequest:
    if (how := node.quantize) and only_quantizes(node):
        # ONNX divides, where a dst scale is a product with the inverse. An image's few distinct
        # values often lie on ties, and there the two differ.
        rank = max(len(graph.shape(node.output)), 1)
        later_axes = rank - 1 - normalize_axis_index(how.axis, rank)
        scales = graph.add_constant(np.array(how.scales, F32).reshape(-1, *[1] * later_axes))
        division = OperandStep("div", scales)
        node = replace(node, epilogue=(division,), quantize=replace(how, scales=(1,)))
    return PrimitiveRequest(Reorder, node, {"src": Role(0)})


MAP = Operator("Map", dtype=only_f32, primitive=_reorder)
"""Only its dequantization, epilogue and quantization. With none of them, it is a copy."""


LOOKUP = Operator("Lookup", primitive=_reorder, dequantizes=False)
"""Only its table."""


def _binary(node: Node, graph: Graph) -> PrimitiveRequest:
    result = graph.shape(node.output) or (1,)
    roles = {f"src{i}": Role(i, broadcasting(graph.shape(node.input(i)), result)) for i in (0, 1)}
    return PrimitiveRequest(Binary, node, roles, {"algorithm": node.attrs["algorithm"]})


BINARY = Operator("Binary", dtype=only_f32, primitive=_binary)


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
