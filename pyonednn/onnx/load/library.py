"""What the `onnx` package knows of operators: their schemas, function bodies and reference code.

It is large, so only a model that needs it imports this module.
"""

import contextlib
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
import onnx.inliner

from pyonednn.base.errors import Error, InvalidArguments, Unimplemented, printable
from pyonednn.onnx.load import old_forms
from pyonednn.onnx.load.nodes import ModelNode
from pyonednn.onnx.load.value_types import type_proto, value_type

DOMAINS = ("", "ai.onnx.ml")
MAX_INLINED_NODES = 1 << 20
MAX_CALL_DEPTH = 64

_USUAL_ACTIVATIONS = {
    "RNN": [b"Tanh"],
    "GRU": [b"Sigmoid", b"Tanh"],
    "LSTM": [b"Sigmoid", b"Tanh", b"Tanh"],
}


@contextlib.contextmanager
def _as_our_errors(what: str) -> Iterator[None]:
    """The package tells of a malformed node by any kind of exception."""
    try:
        yield
    except (Error, MemoryError):
        raise
    except (NotImplementedError, ImportError) as error:
        raise Unimplemented(f"{what}: {printable(str(error))}") from error
    except Exception as error:
        raise InvalidArguments(f"{what}: {printable(str(error))}") from error


def with_functions_inlined(model: onnx.ModelProto) -> onnx.ModelProto:
    """The model without its local functions."""
    functions = {(f.domain, f.name, f.overload): f for f in model.functions}

    @functools.cache
    def count(called: tuple[str, str, str], given: frozenset[str], depth: int) -> int:
        return prepare(functions[called].node, given, depth)

    def prepare(nodes: Sequence[onnx.NodeProto], given: frozenset[str], depth: int) -> int:
        """Counts what the nodes expand to, where their function was `given` these attributes."""
        if depth > MAX_CALL_DEPTH:
            raise Unimplemented(f"model: its functions nest more than {MAX_CALL_DEPTH} deep")
        total = len(nodes)
        for node in nodes:
            if (called := (node.domain, node.op_type, node.overload)) in functions:
                total += count(called, _add_defaults(node, functions[called], given), depth + 1)
            bodies = [attribute.g for attribute in node.attribute if attribute.HasField("g")]
            total += sum(prepare(body.node, given, depth + 1) for body in bodies)
            if total > MAX_INLINED_NODES:
                raise Unimplemented(
                    f"model: its functions expand to more than {MAX_INLINED_NODES} nodes"
                )
        return total

    prepare(model.graph.node, frozenset(), 0)
    with _as_our_errors("model: its functions"):
        return onnx.inliner.inline_local_functions(model, convert_version=True)


def _add_defaults(
    call: onnx.NodeProto, function: onnx.FunctionProto, outer: frozenset[str]
) -> frozenset[str]:
    """The inliner ignores a function's defaults. Gives the attributes that have values."""
    written = {attribute.name for attribute in call.attribute}
    call.attribute.extend(a for a in function.attribute_proto if a.name not in written)
    given = frozenset(a.name for a in call.attribute if a.ref_attr_name in ("", *outer))
    if lost := {default.name for default in function.attribute_proto} - given:
        raise Unimplemented(
            f"model: a function passes on an attribute that it was not given, in place of the "
            f"default of '{printable(min(lost))}'"
        )
    return given


def defines(node: onnx.NodeProto, opsets: Mapping[str, int]) -> bool:
    domain = _domain(node)
    if domain not in DOMAINS or not isinstance(node.op_type, str):
        return False
    return bool(onnx.defs.has(node.op_type, opsets.get(domain, 1), domain))


def change(nodes: Sequence[ModelNode], old: int, new: int) -> bool:
    """Whether any of the nodes' operators has another definition in the `new` opset."""
    return any(
        not defines(node.proto, {"": old})
        or onnx.defs.get_schema(node.operator, new).since_version > old
        or change(node.nested, old, new)
        for node in nodes
        if "." not in node.operator
    )


def _domain(node: onnx.NodeProto) -> str:
    return "" if node.domain == "ai.onnx" else node.domain


class StandardNode:
    """A node of an operator that the package `defines`, checked against its schema."""

    def __init__(
        self, node: onnx.NodeProto, types: Mapping[str, Any], opsets: Mapping[str, int]
    ) -> None:
        """`types` has those of all that it reads, by name."""
        self._node, self._opsets = onnx.NodeProto(), {"": 1, **opsets}
        self._node.CopyFrom(node)
        self._node.domain = domain = _domain(node)
        self._types = {name: type_proto(known) for name, known in types.items()}
        imports = [onnx.helper.make_opsetid(*entry) for entry in self._opsets.items()]
        with _as_our_errors("ONNX's schema"):
            self._schema = onnx.defs.get_schema(node.op_type, opsets.get(domain, 1), domain)
            found = onnx.shape_inference.infer_node_outputs(
                self._schema, self._node, self._types, opset_imports=imports
            )
        self.output_types = {name: value_type(proto) for name, proto in found.items() if name}
        if untyped := set(node.output) - {"", *found}:
            raise Unimplemented(f"ONNX gives no type to its output '{printable(min(untyped))}'")

    def body(self) -> tuple[Sequence[onnx.NodeProto], dict[str, int]] | None:
        """The nodes of its function, and their opsets, if ONNX can write one without shapes."""
        schema: Any = self._schema
        versions = schema.function_opset_versions + schema.context_dependent_function_opset_versions
        if not versions:
            return None
        # A body may be written in a later opset than the model's, where the operator is the same.
        opset = self._opsets[schema.domain]
        version = max((each for each in versions if each <= opset), default=min(versions))
        if onnx.defs.get_schema(schema.name, version, schema.domain).since_version > opset:
            return None
        graph = self._graph([self._node])
        given = {attribute.name for attribute in self._node.attribute}
        defaults = [a.default_value for name, a in schema.attributes.items() if name not in given]
        graph.node[0].attribute.extend(default for default in defaults if default.type)
        model = onnx.helper.make_model(
            graph, opset_imports=[onnx.helper.make_opsetid(schema.domain, version)]
        )
        with _as_our_errors("ONNX's function"):
            model = onnx.inliner.inline_selected_functions(
                model, [(schema.domain, schema.name)], inline_schema_functions=True
            )
        if any(node.op_type == schema.name for node in model.graph.node):
            return None
        return model.graph.node, {entry.domain: entry.version for entry in model.opset_import}

    def evaluator(self) -> Any:
        """A new one for each run, since some of the reference's operators keep state."""
        from onnx.reference import ReferenceEvaluator

        with _as_our_errors("onnx.reference"):
            if nodes := old_forms.rewritten(self._node, self._opsets[""]):
                return ReferenceEvaluator(self._graph(nodes), opsets={"": old_forms.OPSET})
            return ReferenceEvaluator(self._graph([self._node]), opsets=self._opsets)

    def evaluate(self, *values: Any) -> list[Any]:
        """From a value for each of its `types`, one for each of its `output_types`."""
        feeds = dict(zip(self._types, map(_read_only, values), strict=True))
        with _as_our_errors("onnx.reference"), np.errstate(all="ignore"):
            self._refuse_what_is_ignored(feeds)
            results = self.evaluator().run(None, feeds)
            return [
                np.asarray(result, known) if isinstance(known, np.dtype) else result
                for result, known in zip(results, self.output_types.values(), strict=True)
            ]

    def _refuse_what_is_ignored(self, feeds: Mapping[str, Any]) -> None:
        """The reference's recurrences pass over some of their definition without a word."""
        node = self._node
        if node.op_type not in _USUAL_ACTIVATIONS:
            return
        attrs = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
        usual = _USUAL_ACTIVATIONS[node.op_type]
        is_unusual = attrs.get("activations", usual) not in (usual, 2 * usual)
        if is_unusual or "clip" in attrs or attrs.get("input_forget"):
            raise Unimplemented("onnx.reference takes no activations, clip or input_forget")
        lengths = feeds.get(node.input[4]) if len(node.input) > 4 else None
        steps = feeds[node.input[0]].shape[attrs.get("layout", 0)]
        if lengths is not None and (lengths != steps).any():
            raise Unimplemented("onnx.reference takes no sequences shorter than their tensor")

    def _graph(self, nodes: Sequence[onnx.NodeProto]) -> onnx.GraphProto:
        inputs = [onnx.helper.make_value_info(*entry) for entry in self._types.items()]
        outputs = [onnx.ValueInfoProto(name=name) for name in self.output_types]
        return onnx.helper.make_graph(nodes, "node", inputs, outputs)


def _read_only(value: Any) -> Any:
    return np.broadcast_to(value, value.shape) if isinstance(value, np.ndarray) else value
