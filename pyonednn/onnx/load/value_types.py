"""The type of any value of a model, less its shape: a tensor's dtype, a sequence or an optional."""

from typing import Any, NamedTuple

import numpy as np

from pyonednn.base.errors import Unimplemented
from pyonednn.onnx.load.messages import pb, stored_type, type_code


class Container(NamedTuple):
    """At run time a sequence is a list, and an optional is its element or None."""

    kind: str
    """Either "sequence" or "optional"."""
    element: Any


def value_type(proto: pb.TypeProto) -> Any:
    """A dtype or a `Container`."""
    kind = (proto.WhichOneof("value") or "tensor_type").removesuffix("_type")
    if kind == "tensor":
        return stored_type(proto.tensor_type.elem_type)
    if kind not in ("sequence", "optional"):
        raise Unimplemented(f"values of the kind '{kind}' are not supported")
    return Container(kind, value_type(getattr(proto, f"{kind}_type").elem_type))


def type_proto(known: np.dtype[Any] | Container) -> pb.TypeProto:
    proto = pb.TypeProto()
    if isinstance(known, Container):
        getattr(proto, f"{known.kind}_type").elem_type.CopyFrom(type_proto(known.element))
    else:
        proto.tensor_type.elem_type = type_code(known)
    return proto


def type_name(known: np.dtype[Any] | Container) -> str:
    """As ONNX's schemas write it."""
    if isinstance(known, Container):
        return f"{'seq' if known.kind == 'sequence' else known.kind}({type_name(known.element)})"
    return f"tensor({pb.TensorProto.DataType.Name(type_code(known)).lower()})"
