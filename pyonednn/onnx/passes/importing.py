"""Builds the graph from a model, and finds the first way that takes each node.

The ways are the operator's record, ONNX's function for it, and `onnx.reference`.
"""

import contextlib
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from types import ModuleType
from typing import Any

import numpy as np

from pyonednn.base.errors import InvalidArguments, Unimplemented, invalid, printable
from pyonednn.onnx.graph import F32, S8, U8, Builder, Graph, Operator, Origin, ValueId
from pyonednn.onnx.graph.signatures import UnknownForm
from pyonednn.onnx.load.messages import TYPES, attribute_value, dense_array, pb, to_array
from pyonednn.onnx.load.nodes import ModelNode, in_order, listed, outer_names, read_nodes
from pyonednn.onnx.load.value_types import Container, type_name, value_type
from pyonednn.onnx.operators import OPERATORS
from pyonednn.onnx.operators.arithmetic import cast
from pyonednn.onnx.operators.borrowed import reference_for
from pyonednn.onnx.passes.folding import folding_budget

OLDEST_OPSET = 7

_F16 = np.dtype(np.float16)
_BYTES_FOR_NARROW = {"int4": S8, "int2": S8, "uint4": U8, "uint2": U8}


def import_model(
    model: pb.ModelProto, declined: Set[Origin] = frozenset()
) -> tuple[Graph, dict[str, ValueId]]:
    """The graph, and the values of the initializers. `declined` nodes pass over their records."""
    nodes = read_nodes(model.graph.node)
    importer = _Importer(Graph(), {}, _opsets(model, nodes), declined)
    importer.refuse_unknown(nodes)
    initializers = importer.add_initializers(model.graph)
    for info in model.graph.input:
        if info.name not in initializers:
            importer.graph.inputs[info.name] = importer.add_input(info.name, value_type(info.type))
    importer.finish(nodes, {info.name: info.name for info in model.graph.output})
    return importer.graph, initializers


def _opsets(model: pb.ModelProto, nodes: Sequence[ModelNode]) -> dict[str, int]:
    """A model that has no node of the default domain need not import it."""
    opsets = {entry.domain: entry.version for entry in model.opset_import}
    versions = [opsets.pop(domain) for domain in ("", "ai.onnx") if domain in opsets]
    if all("." in node.operator for node in nodes):
        versions.append(OLDEST_OPSET)
    if not versions:
        raise InvalidArguments("model: it is damaged: it does not say which opset it uses")
    if max(versions) < OLDEST_OPSET and _library().change(nodes, max(versions), OLDEST_OPSET):
        raise Unimplemented(
            f"model: it has opset {max(versions)}, and the oldest that is supported is "
            f"{OLDEST_OPSET}; onnx.version_converter can raise it"
        )
    return {**opsets, "": max(*versions, OLDEST_OPSET)}


def _library() -> ModuleType:
    from pyonednn.onnx.load import library

    return library


@dataclass
class _Importer:
    """Of one graph, or of one function's body within it."""

    graph: Graph
    values: dict[str, ValueId]
    opsets: Mapping[str, int]
    declined: Set[Origin]
    caller: Origin | None = None
    """The node whose function this is."""
    unrounded: dict[ValueId, ValueId] = field(default_factory=dict)
    """For a tensor of f16, the f32 that it is rounded from."""

    def refuse_unknown(self, nodes: Iterable[ModelNode]) -> None:
        unknown, pending = set(), list(nodes)
        for node in pending:
            pending += node.nested
            if node.operator not in OPERATORS and not self._is_standard(node):
                unknown.add(node.operator)
        if unknown:
            names = ", ".join(map(printable, sorted(unknown)))
            raise Unimplemented(f"model: these operators are not supported: {names}")

    def _is_standard(self, node: ModelNode) -> bool:
        return bool(_library().defines(node.proto, self.opsets))

    def _types(self, node: ModelNode) -> dict[str, Any]:
        return {name: self.graph.dtypes[self.values[name]] for name in node.reads if name}

    def _standard(self, node: ModelNode) -> Any:
        return _library().StandardNode(node.proto, self._types(node), self.opsets)

    def add_initializers(self, proto: pb.GraphProto) -> dict[str, ValueId]:
        tensors: list[Any] = [(t.name, to_array, t) for t in proto.initializer]
        tensors += [(t.values.name, dense_array, t) for t in proto.sparse_initializer]
        for name, read, tensor in tensors:
            with Origin(name, "an initializer"):
                self.values[name] = value = self.graph.add_constant(read(tensor))
            self.graph.dtypes[value] = self.graph.types[value].dtype
        return {name: self.values[name] for name, *_ in tensors}

    def add_input(self, name: str, known: Any) -> ValueId:
        self.values[name] = value = ValueId()
        self.graph.dtypes[value] = known
        return value

    def finish(self, nodes: Sequence[ModelNode], outputs: Mapping[str, str]) -> None:
        """`outputs` gives the name of each one's value."""
        graph = self.graph
        self._add_nodes(nodes)
        if missing := [name for name in outputs.values() if name not in self.values]:
            raise InvalidArguments(f"model: nothing defines its outputs {listed(missing)}")
        graph.outputs = {key: self.values[name] for key, name in outputs.items()}
        graph.keep(graph.nodes)
        graph.folding_budget = folding_budget(graph.constants.values())

    def _subgraph(self, proto: pb.GraphProto, types: Sequence[Any]) -> tuple[Graph, list[ValueId]]:
        """With the outer values that are its last inputs. Outer constants are its constants too."""
        graph, nodes = Graph(dtypes=self.graph.dtypes), read_nodes(proto.node)
        inner = replace(self, graph=graph, values={}, caller=None, unrounded={})
        initializers = inner.add_initializers(proto)
        names = [info.name for info in proto.input]
        if len(names) < len(types) or not initializers.keys() >= set(names[len(types) :]):
            raise invalid("the number of its body's inputs", len(names), str(len(types)))
        inputs, outer = list(map(inner.add_input, names, types)), []
        for name in outer_names(proto, nodes):
            inner.values[name] = value = self.values[name]
            if value in self.graph.constants:
                graph.add_constant(self.graph.constants[value], value)
            elif value not in outer:
                outer.append(value)
        graph.inputs = {str(index): value for index, value in enumerate(inputs + outer)}
        inner.finish(nodes, {str(index): info.name for index, info in enumerate(proto.output)})
        return graph, outer

    def _add_nodes(self, nodes: Sequence[ModelNode]) -> None:
        graph, values, opset = self.graph, self.values, self.opsets[""]
        for node in in_order(nodes, values.keys()):
            name = node.name or next(iter(node.outputs), "")
            origin = self.caller or Origin(name, node.proto.op_type)
            b = Builder(graph, graph.dtypes, origin, opset, len(node.outputs), self._subgraph)
            with origin if self.caller is None else contextlib.nullcontext():
                results = self._first_way(b, node)
                for name, value in zip(node.outputs, results, strict=False):
                    if name and value and values.setdefault(name, value) is not value:
                        raise InvalidArguments(f"its output '{printable(name)}' is defined twice")

    def _first_way(self, b: Builder, node: ModelNode) -> Sequence[ValueId | None]:
        op, start = OPERATORS.get(node.operator), len(self.graph.nodes)
        inputs = [self.values[name] if name else None for name in node.inputs]
        is_declined = b.origin in self.declined and not node.has_bodies
        # As in ONNX Runtime, what was computed in f32 for f16 stays unrounded from node to node.
        stays_wide = not self.unrounded.keys().isdisjoint(inputs) and _can_widen(op)
        refusal = None
        if op and not ((is_declined or stays_wide) and self._is_standard(node)):
            try:
                if op.interpret and not node.has_bodies:
                    self._check_containers(node)
                return _by_record(b, node, inputs)
            except (Unimplemented, UnknownForm) as error:
                if node.has_bodies or not self._is_standard(node):
                    raise
                refusal = error
        try:
            standard = self._standard(node)
        except InvalidArguments as error:
            raise (refusal if isinstance(refusal, UnknownForm) else error) from None
        ways = [self._widened, self._by_function] if _can_widen(op) else [self._by_function]
        for way in [] if is_declined else ways:
            del self.graph.nodes[start:]
            with contextlib.suppress(Unimplemented, UnknownForm):
                return way(b, node, standard)
        del self.graph.nodes[start:]
        return self._by_reference(b, node, standard)

    def _check_containers(self, node: ModelNode) -> None:
        """Its schema says where a sequence or an optional may stand."""
        if Container in map(type, self._types(node).values()):
            self._standard(node)

    def _by_reference(self, b: Builder, node: ModelNode, standard: Any) -> list[ValueId | None]:
        if node.has_bodies:
            raise Unimplemented("its body has a node that no way takes")
        standard.evaluator()  # It refuses what it has no code for.
        types = self._types(node)
        op = reference_for(node.proto.op_type, [*types.values(), *standard.output_types.values()])
        results = b.add_all(op, *map(self.values.__getitem__, types), node=standard)
        return list(map(dict(zip(standard.output_types, results, strict=True)).get, node.outputs))

    def _widened(self, b: Builder, node: ModelNode, standard: Any) -> list[ValueId | None]:
        """By the record, with f32 for f16, and with bytes for narrower constants to dequantize."""

        def wider(value: ValueId) -> ValueId:
            byte = _BYTES_FOR_NARROW.get(str(b.dtypes[value]))
            if (
                byte is not None
                and node.operator == "DequantizeLinear"
                and value in b.graph.constants
            ):
                return b.constant(b.graph.constants[value].astype(byte))
            is_half = b.dtypes[value] == _F16
            return self.unrounded.get(value) or (cast(b, value, F32) if is_half else value)

        def as_declared(name: str, wide: ValueId) -> ValueId:
            value = cast(b, wide, standard.output_types[name])
            if value is not wide and b.dtypes[value] == _F16:
                self.unrounded[value] = wide
            return value

        inputs = [wider(self.values[name]) if name else None for name in node.inputs]
        pairs = zip(node.outputs, _by_record(b, node, inputs), strict=False)
        return [as_declared(name, value) if name else None for name, value in pairs]

    def _by_function(self, b: Builder, node: ModelNode, standard: Any) -> list[ValueId | None]:
        """Where the body would need the reference, the node is better off there as a whole."""
        body = standard.body()
        if body is None:
            raise Unimplemented("it has no function")
        start, values = len(self.graph.nodes), {n: self.values[n] for n in node.reads if n}
        inner = replace(self, values=values, opsets=body[1], caller=b.origin)
        try:
            inner._add_nodes(read_nodes(body[0]))
        except InvalidArguments as error:  # Some bodies suit only some of their operator's types.
            raise Unimplemented(f"its function fails: {error}") from None
        if not all(added.op.is_reproducible for added in self.graph.nodes[start:]):
            raise Unimplemented("its function needs the reference")
        return list(map(values.get, node.outputs))


def _by_record(b: Builder, node: ModelNode, inputs: Sequence[ValueId | None]) -> Sequence[ValueId]:
    op, start = OPERATORS[node.operator], len(b.graph.nodes)
    if not (op.interpret or node.operator == "Identity"):
        _check_plain(b, inputs)
    attrs = {str(attribute.name): attribute_value(attribute) for attribute in node.proto.attribute}
    results = b.load_all(op, *inputs, **attrs)
    if any(node.outputs[len(results) :]):
        raise Unimplemented(f"only its first {len(results)} outputs are supported")
    if attrs and not op.interpret and len(b.graph.nodes) > start:
        _check_plain(b, results)
    return results


def _check_plain(b: Builder, values: Iterable[ValueId | None]) -> None:
    """A plan holds only tensors of NumPy's own numbers."""
    for value in values:
        if value and b.dtypes[value] not in TYPES:
            raise Unimplemented(f"it does not support {type_name(b.dtypes[value])}")


def _can_widen(op: Operator | None) -> bool:
    return op is not None and not op.interpret and op.name not in ("Cast", "CastLike", "Identity")
