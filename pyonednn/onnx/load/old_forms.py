"""`onnx.reference` knows only today's definition of a few operators. These are their old ones."""

from typing import Any

from onnx import NodeProto, helper

from pyonednn.base.errors import Unimplemented

OPSET = 20
"""That of the nodes that are written here."""

_REDEFINED_IN = {
    **dict.fromkeys(("Hardmax", "LogSoftmax", "Softmax"), 13),
    "BatchNormalization": 14,
    "RoiAlign": 16,
    "GridSample": 20,
}


def rewritten(node: NodeProto, opset: int) -> list[NodeProto] | None:
    """Nodes that mean what this one does in its `opset`, unless the reference takes it as it is."""
    if opset >= _REDEFINED_IN.get(node.op_type, 0):
        return None
    attrs = {a.name: helper.get_attribute_value(a) for a in node.attribute}
    if node.op_type == "RoiAlign":
        attrs["coordinate_transformation_mode"] = "output_half_pixel"
    elif node.op_type == "GridSample":
        attrs["mode"] = attrs.get("mode", b"linear").removeprefix(b"bi")
    elif node.op_type == "BatchNormalization":
        if any(node.output[1:]):
            raise Unimplemented("training mode is not supported before opset 14")
        if not attrs.pop("spatial", 1):  # Each element of an image is a channel.
            return _on_matrix(node, 1, attrs)
    else:
        return _on_matrix(node, attrs.get("axis", 1), {})
    return [helper.make_node(node.op_type, node.input, node.output[:1], **attrs)]


def _on_matrix(node: NodeProto, axis: int, attrs: dict[str, Any]) -> list[NodeProto]:
    """The node on its input flattened at `axis`, and on any others as vectors."""
    make, (x, *others), y = helper.make_node, node.input, node.output[0]
    flat = [f"{y}/{index}" for index in range(len(node.input))]
    return [
        make("Constant", [], [f"{y}/all"], value_ints=[-1]),
        make("Flatten", [x], flat[:1], axis=axis),
        *(make("Reshape", [a, f"{y}/all"], [b]) for a, b in zip(others, flat[1:], strict=True)),
        make(node.op_type, flat, [f"{y}/matrix"], **attrs),
        make("Shape", [x], [f"{y}/shape"]),
        make("Reshape", [f"{y}/matrix", f"{y}/shape"], [y], allowzero=1),
    ]
