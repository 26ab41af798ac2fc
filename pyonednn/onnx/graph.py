"""The one graph that import builds, that every pass rewrites, and that a plan is made from."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pyonednn.base.errors import InvalidArguments, Unimplemented
from pyonednn.values.post_ops import Eltwise

if TYPE_CHECKING:
    from pyonednn.onnx.weights import Weights

Array: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int, ...]

F32, S32, S8, U8 = map(np.dtype, (np.float32, np.int32, np.int8, np.uint8))

PRODUCTS = ("Conv", "MatMul")
PRIMITIVES = (*PRODUCTS, "Pool", "Binary", "Map")
"""The operators that run as generated code. A Map is only its dequantization and epilogue."""


class ValueId:
    """The identity of a value: a tensor that flows between nodes. A graph keeps what it knows."""

    __slots__ = ()


class TensorType(NamedTuple):
    shape: Shape
    dtype: np.dtype[Any]


@dataclass(frozen=True)
class Quantization:
    """`real = (stored - zero_point) * scale`. Each is one value, or one per index of `axis`."""

    scales: tuple[float, ...]
    zero_points: tuple[int, ...]
    axis: int
    dtype: np.dtype[Any] | None
    """Of what is stored. Dequantizing without a zero point does not tell it."""

    @property
    def is_per_tensor(self) -> bool:
        return len(self.scales) == len(self.zero_points) == 1

    @property
    def limits(self) -> tuple[float, float]:
        """The lowest and the highest real value, for one positive scale."""
        assert self.dtype is not None
        stored, scale = np.iinfo(self.dtype), np.float32(self.scales[0])
        low, high = (np.float32(end - self.zero_points[0]) for end in (stored.min, stored.max))
        return float(low * scale), float(high * scale)


class Combine(NamedTuple):
    """An epilogue's step with a second tensor: a binary algorithm, or "prelu"."""

    algorithm: str
    operand: ValueId
    quantization: Quantization | None = None
    """Only an addition takes one, and it then reads the operand from the node's own output."""


EpilogueStep: TypeAlias = Eltwise | Combine


class Origin(NamedTuple):
    """A node of the model."""

    name: str
    operator: str

    @contextlib.contextmanager
    def blamed(self) -> Iterator[None]:
        """Names the node in our own errors, and in those of NumPy about shapes and numbers.

        Import has checked each node's inputs and attributes, so any other error is a fault here.
        """
        label = f"node {self.name!r} ({self.operator})"
        try:
            with np.errstate(all="ignore"):
                yield
        except Unimplemented as error:
            raise Unimplemented(f"{label}: {error}") from None
        except (ValueError, IndexError, ArithmeticError) as error:
            raise InvalidArguments(f"{label}: {error}") from error


@dataclass(frozen=True, eq=False)
class Node:
    """`outputs = quantize(epilogue(op(dequantize(inputs))))`. An absent input is None."""

    op: str
    inputs: tuple[ValueId | None, ...]
    outputs: tuple[ValueId, ...]
    origins: tuple[Origin, ...]
    attrs: Mapping[str, Any] = field(default_factory=dict)
    dequantize: Mapping[int, Quantization] = field(default_factory=dict)
    """By the input's position."""
    epilogue: tuple[EpilogueStep, ...] = ()
    quantize: Quantization | None = None

    def input(self, position: int) -> ValueId:
        """An input that the operator cannot do without."""
        value = self.inputs[position]
        assert value is not None
        return value

    def optional(self, position: int) -> ValueId | None:
        return self.inputs[position] if position < len(self.inputs) else None

    @property
    def source(self) -> ValueId:
        return self.input(0)

    @property
    def output(self) -> ValueId:
        return self.outputs[0]

    @property
    def reads(self) -> list[ValueId]:
        operands = [step.operand for step in self.epilogue if isinstance(step, Combine)]
        return [value for value in self.inputs if value is not None] + operands

    @property
    def only_dequantizes(self) -> bool:
        return self.op == "Map" and bool(self.dequantize) and not (self.epilogue or self.quantize)

    @property
    def only_quantizes(self) -> bool:
        return self.op == "Map" and bool(self.quantize) and not (self.epilogue or self.dequantize)

    def arguments(self, array_of: Callable[[ValueId], Array]) -> list[Array | None]:
        return [None if value is None else array_of(value) for value in self.inputs]

    def reading(self, position: int, value: ValueId, how: Quantization | None = None) -> Node:
        """This node with another input, which it dequantizes if told `how`."""
        inputs = (*self.inputs[:position], value, *self.inputs[position + 1 :])
        dequantize = {**self.dequantize, position: how} if how else self.dequantize
        return replace(self, inputs=inputs, dequantize=dequantize)

    def renamed(self, same: Mapping[ValueId, ValueId]) -> Node:
        """This node, reading for each input what `same` maps it to."""
        if same.keys().isdisjoint(self.inputs):
            return self
        return replace(self, inputs=tuple(v and same.get(v, v) for v in self.inputs))

    def part(self, op: str, *inputs: ValueId, output: ValueId | None = None, **attrs: Any) -> Node:
        """One of the nodes that are to replace this one."""
        return Node(op, inputs, (output or ValueId(),), self.origins, attrs)

    def blamed(self) -> contextlib.AbstractContextManager[None]:
        return self.origins[0].blamed()


@dataclass
class Graph:
    """Nodes in an order in which they can run. Passes replace nodes, and never change one."""

    nodes: list[Node]
    inputs: dict[str, ValueId]
    outputs: dict[str, ValueId]
    constants: dict[ValueId, Array]
    weights: dict[ValueId, Weights] = field(default_factory=dict)
    """The constants that only products read, and that are kept packed."""
    types: dict[ValueId, TensorType] = field(default_factory=dict)
    """Known once the inputs' shapes are."""

    def copy(self) -> Graph:
        tables = (self.inputs, self.outputs, self.constants, self.weights, self.types)
        return Graph(list(self.nodes), *(dict[Any, Any](table) for table in tables))

    def add_constant(self, array: Array, value: ValueId | None = None) -> ValueId:
        value = value or ValueId()
        self.constants[value] = array = np.asarray(array)
        self.types[value] = TensorType(array.shape, array.dtype)
        return value

    def writers(self) -> dict[ValueId, Node]:
        return {value: node for node in self.nodes for value in node.outputs}

    def readers(self) -> defaultdict[ValueId, list[Node | None]]:
        """For each value, a node as often as it reads it. None stands for the caller."""
        readers: defaultdict[ValueId, list[Node | None]] = defaultdict(list)
        for node in self.nodes:
            for value in node.reads:
                readers[value].append(node)
        for value in self.outputs.values():
            readers[value].append(None)
        return readers

    def keep(self, nodes: Iterable[Node]) -> None:
        """Makes `nodes` the graph's, less the nodes and constants that no output needs."""
        needed, kept = set(self.outputs.values()), []
        for node in reversed(list(nodes)):
            if not needed.isdisjoint(node.outputs):
                needed.update(node.reads)
                kept.append(node)
        self.nodes = kept[::-1]
        self.constants = {value: a for value, a in self.constants.items() if value in needed}
