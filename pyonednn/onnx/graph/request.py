"""How an operator asks for a primitive. Layouts, quantization and the epilogue are the plan's."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from pyonednn.base.sizes import same
from pyonednn.onnx.graph.node import Node
from pyonednn.onnx.graph.tensors import Shape, ValueId


class Role(NamedTuple):
    """How the primitive sees the node's input at `position`."""

    position: int
    dims: Shape | None = None
    """Without them it has its own, after as many 1s as give it the output's rank."""
    transposed: bool = False
    """Its axes are reversed before it takes those dims."""
    scale_mask: int | None = None
    """The dims along which its scales differ, where that is not its quantization's axis."""
    zero_points: tuple[ValueId, int] | None = None
    """In place of its quantization's: a list of s32, which a run may compute, and its mask."""
    order: tuple[int, ...] = ()
    """Where it is given, the primitive gets `dims` in this order."""


class PrimitiveRequest(NamedTuple):
    kind: Any
    """The primitive's class."""
    node: Node
    roles: Mapping[str, Role]
    """By the name of the descriptor's tensor."""
    keywords: Mapping[str, Any] = {}
    """The descriptor's other arguments, such as its geometry."""
    outputs: tuple[str, ...] = ("dst",)
    """The descriptor's name for each of the node's."""


def broadcasting(shape: Shape, result: Shape) -> Shape:
    """The dims of an operand as a primitive takes them: each is the result's, or the number 1.

    Where two open dims meet, this repeats the guard that their shape rule made.
    """
    ranked = (1,) * (len(result) - len(shape)) + shape
    pairs = zip(ranked, result, strict=True)
    return tuple(whole if not same(dim, 1) and dim == whole else 1 for dim, whole in pairs)
