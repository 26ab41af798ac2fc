"""Given the inputs' shapes: finds every type, folds shape arithmetic, and lowers the operators.

A dim that the model leaves open stays a `Size`, and so does what shape arithmetic makes of it.
"""

import math
from dataclasses import replace

import numpy as np

from pyonednn.base.errors import InvalidArguments
from pyonednn.base.sizes import OpenSize, estimate
from pyonednn.onnx.graph import S64, Array, DType, Graph, Node, Rewriter, ValueId
from pyonednn.onnx.operators.sources import SIZES
from pyonednn.onnx.passes.folding import decisive_values, fold

MOST_SIZES = 64
"""A tensor with more elements is data, and no shape."""


def specialize(graph: Graph) -> None:
    """`graph.types` must hold the inputs'. A parameter that each run gives is a `SIZES` node."""
    given = graph.copy()
    try:
        _Specializer(graph).run()
    except InvalidArguments as error:
        raise _in_numbers(given) or error from None


def _in_numbers(graph: Graph) -> InvalidArguments | None:
    """The error that a graph gives at the first shape, whose message has no formulas."""
    for value in graph.inputs.values():
        shape = tuple(map(estimate, graph.shape(value)))
        graph.types[value] = graph.types[value]._replace(shape=shape)
    for index, node in enumerate(graph.nodes):
        if node.op is SIZES:
            elements = list(map(estimate, node.attrs["elements"]))
            graph.nodes[index] = replace(node, attrs={**node.attrs, "elements": elements})
    try:
        _Specializer(graph).run()
    except InvalidArguments as error:
        return error
    return None


class _Specializer:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._decisive = decisive_values(graph)
        self._nodes: list[Node] = []
        self._aliases: dict[ValueId, ValueId] = {}
        # The tensors that hold open sizes, as arrays of objects. Floats among them are whole.
        self._sizes: dict[ValueId, Array] = {}

    def run(self) -> None:
        for node in self._graph.nodes:
            with node.blamed():
                node = self._graph.bound(node.renamed(self._aliases), self._sizes)
                self._graph.infer(node)
                if node.op is SIZES and node.sizes:
                    elements = np.array(node.attrs["elements"], object)
                    self._sizes[node.output] = elements.reshape(node.attrs["shape"])
                    self._nodes.append(node)
                elif not (
                    fold(self._graph, node) or self._fold_sizes(node) or self._fold_pinned(node)
                ):
                    self._lower(node)
        self._graph.keep(self._nodes, self._aliases)

    def _lower(self, node: Node) -> None:
        rewriter = Rewriter(self._graph, node.origins)
        result = node.op.lower and node.op.lower(rewriter, self._with_constant_inputs(node))
        if result is None:
            self._nodes.append(node)
            return
        self._nodes += [part for part in rewriter.nodes if not fold(self._graph, part)]
        if result is not node.output:
            self._aliases[node.output] = result

    def _is_known(self, value: ValueId) -> bool:
        return value in self._sizes or value in self._graph.constants

    def _fold_sizes(self, node: Node) -> bool:
        """Folds a node of shape arithmetic without deciding any size."""
        graph, op = self._graph, node.op
        if not op.on_sizes or node.sizes or not all(map(self._is_small, node.outputs)):
            return False
        if not op.reads_contents:
            arguments = node.arguments(graph.shape)
        elif all(self._is_known(value) and self._is_small(value) for value in node.reads):
            arguments = node.arguments(self._as_sizes)
        else:
            return False
        if any(argument is None for argument in arguments):
            return False
        results = op.on_sizes(*arguments, **node.attrs)
        if results is None:
            return False
        arrays = [
            np.array(r, object) for r in (results if isinstance(results, list) else [results])
        ]
        outputs = list(zip(node.outputs, arrays, strict=True))
        if not all(self._holds(value, array) for value, array in outputs):
            return False
        for value, array in outputs:
            dtype = graph.types[value].dtype
            if any(isinstance(element, OpenSize) for element in array.flat):
                self._sizes[value] = array
                attrs = {"elements": list(array.flat), "shape": array.shape, "dtype": dtype}
                self._nodes.append(Node(SIZES, (), (value,), node.origins, attrs))
            else:
                graph.add_constant(array.astype(dtype), value)
        return True

    def _is_small(self, value: ValueId) -> bool:
        shape = self._graph.shape(value)
        return all(isinstance(dim, int) for dim in shape) and math.prod(shape) <= MOST_SIZES

    def _as_sizes(self, value: ValueId) -> Array | None:
        if value in self._sizes:
            return self._sizes[value]
        array = self._graph.constants[value]
        if array.dtype.kind == "f":
            if not ((np.abs(array) < 2**15) & (array == np.floor(array))).all():
                return None
            array = array.astype(S64)
        return array.astype(object)

    def _holds(self, value: ValueId, array: Array) -> bool:
        """Whether the value's type holds these integers exactly.

        Floats count as sizes only on their way to a parameter. As data, they are left to each run.
        """
        dtype = self._graph.types[value].dtype
        if dtype.kind == "f" and value not in self._decisive:
            return False
        low, high = _exact_range(dtype)
        is_wide = dtype == S64  # The tape checks that range itself.
        return all((is_wide and isinstance(n, OpenSize)) or low <= n <= high for n in array.flat)

    def _fold_pinned(self, node: Node) -> bool:
        """A parameter that is no integer arithmetic on the open dims needs a plan for each size."""
        is_needed = node.op.evaluate and not self._decisive.isdisjoint(node.outputs)
        if not (is_needed and all(map(self._is_known, node.reads))):
            return False
        inputs = tuple(node.arguments(self._pinned))
        node = replace(node, inputs=inputs, attrs=node.attrs_at(int))
        self._graph.infer(node)
        return fold(self._graph, node)

    def _with_constant_inputs(self, node: Node) -> Node:
        for position in node.op.constant_inputs:
            if node.inputs[position] in self._sizes:
                node = node.reading(position, self._pinned(node.input(position)))
        return node

    def _pinned(self, value: ValueId) -> ValueId:
        if value not in self._sizes:
            return value
        shape, dtype = self._sizes[value].shape, self._graph.types[value].dtype
        numbers = [int(size) for size in self._sizes[value].flat]
        return self._graph.add_constant(np.array(numbers, dtype).reshape(shape))


def _exact_range(dtype: DType) -> tuple[int, int]:
    if dtype.kind == "f":
        largest = 2 ** (np.finfo(dtype).nmant + 1)
        return -largest, largest
    return (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
