"""If, Loop and Scan. A body is a graph of its own, with its own plans.

A node's inputs end with the outer values that its bodies read. `interpret` gets each body as a
function, which takes those after its own inputs.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from pyonednn.base.errors import InvalidArguments, invalid
from pyonednn.onnx.graph import BOOL, S64, Array, Builder, Graph, Input, Operator, ValueId
from pyonednn.onnx.load.messages import pb
from pyonednn.onnx.load.value_types import type_name
from pyonednn.onnx.operators.registry import define

_Body: TypeAlias = Callable[..., list[Any]]


def _define(name: str, load: Callable[..., Any], interpret: Callable[..., Any]) -> Operator:
    return define(
        name, load=load, dtype=lambda *_, types, **__: types, interpret=interpret, is_foldable=False
    )


def _only(tensor: Array, what: str) -> Any:
    if tensor.size != 1:
        raise invalid(f"the shape of {what}", tensor.shape, "one element")
    return tensor.item()


def _output_types(b: Builder, body: Graph) -> list[Any]:
    return [b.dtypes[value] for value in body.outputs.values()]


def _check_alike(what: str, got: Sequence[Any], expected: Sequence[Any]) -> None:
    ours, theirs = list(map(type_name, got)), list(map(type_name, expected))
    if ours != theirs:
        raise invalid(f"the types of {what}", ours, str(theirs))


def _load_if(
    b: Builder, condition: ValueId, *, then_branch: pb.GraphProto, else_branch: pb.GraphProto
) -> Sequence[ValueId]:
    (then, then_reads), (other, other_reads) = (
        b.subgraph(branch, []) for branch in (then_branch, else_branch)
    )
    types = _output_types(b, then)
    _check_alike("its condition", [b.dtypes[condition]], [BOOL])
    _check_alike("else_branch's outputs", _output_types(b, other), types)
    inputs = condition, *then_reads, *other_reads
    return b.add_all(_IF, *inputs, then=then, other=other, split=len(then_reads), types=types)


def _if(condition: Array, *outer: Any, then: _Body, other: _Body, split: int, **_: Any) -> Any:
    return then(*outer[:split]) if _only(condition, "its condition") else other(*outer[split:])


_IF = _define("If", _load_if, _if)


def _empty_rows(b: Builder, proto: pb.GraphProto, body: Graph, first: int) -> list[Array]:
    """What the outputs from `first` on stack to when the body never runs."""
    empties = []
    for info, dtype in list(zip(proto.output, _output_types(b, body), strict=True))[first:]:
        if not isinstance(dtype, np.dtype):
            raise InvalidArguments("only tensors can be stacked")
        dims = [max(dim.dim_value, 0) for dim in info.type.tensor_type.shape.dim]
        empties.append(np.empty((0, *dims), dtype))
    return empties


def _stacked(rows: Sequence[Sequence[Array]], empties: Sequence[Array]) -> list[Array]:
    return [np.stack(column) for column in zip(*rows, strict=True)] if rows else list(empties)


def _load_loop(
    b: Builder, trips: Input = None, condition: Input = None, *states: ValueId, body: pb.GraphProto
) -> Sequence[ValueId]:
    carried = [BOOL, *(b.dtypes[state] for state in states)]
    graph, outer = b.subgraph(body, [S64, *carried])
    types = _output_types(b, graph)
    _check_alike("its condition", [b.dtypes[condition] if condition else BOOL], [BOOL])
    # A state may begin as an optional, and come back as its element.
    pairs = zip(carried, [*types, *carried], strict=False)
    expected = [
        back if type_name(given) == f"optional({type_name(back)})" else given
        for given, back in pairs
    ]
    _check_alike("what its body carries", types[: len(carried)], expected)
    empties = _empty_rows(b, body, graph, len(carried))
    inputs = b.integers(trips), condition, *states, *outer
    return b.add_all(_LOOP, *inputs, body=graph, empties=empties, types=types[1:])


def _loop(
    trips: Array | None,
    condition: Array | None,
    *values: Any,
    body: _Body,
    empties: list[Array],
    types: list[Any],
) -> list[Any]:
    count = len(types) - len(empties)
    states, outer, rows = values[:count], values[count:], []
    # As in ONNX Runtime, the body's condition counts even where the node has none.
    goes_on = np.array(True) if condition is None else condition
    for trip in itertools.count() if trips is None else range(_only(trips, "its trip count")):
        if not _only(goes_on, "its condition"):
            break
        goes_on, *results = body(np.array(trip, S64), goes_on, *states, *outer)
        states = tuple(results[:count])
        if empties:
            rows.append(results[count:])
    return [*states, *_stacked(rows, empties)]


_LOOP = _define("Loop", _load_loop, _loop)


def _load_scan(
    b: Builder,
    *inputs: Input,
    body: pb.GraphProto,
    num_scan_inputs: int,
    directions: Sequence[int] = (),
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
) -> Sequence[ValueId]:
    """In opset 8 the sequences' lengths come first, and every tensor has a batch axis."""
    given = [value for value in inputs[b.opset < 9 :] if value]
    if not 1 <= num_scan_inputs <= len(given):
        raise invalid("num_scan_inputs", num_scan_inputs, f"1 to {len(given)}")
    count, dtypes = len(given) - num_scan_inputs, [b.dtypes[value] for value in given]
    if not all(isinstance(dtype, np.dtype) for dtype in dtypes):
        raise InvalidArguments("it takes only tensors")
    graph, outer = b.subgraph(body, dtypes)
    types, empties = _output_types(b, graph), _empty_rows(b, body, graph, count)
    _check_alike("what its body carries", types[:count], dtypes[:count])
    reads = _walks(num_scan_inputs, scan_input_axes, scan_input_directions or directions)
    writes = _walks(len(empties), scan_output_axes, scan_output_directions)
    attrs = {"body": graph, "reads": reads, "writes": writes, "empties": empties, "types": types}
    if b.opset < 9:
        return b.add_all(_BATCHED_SCAN, b.integers(inputs[0]), *given, *outer, **attrs)
    return b.add_all(_SCAN, *given, *outer, **attrs)


def _walks(count: int, axes: Sequence[int], directions: Sequence[int]) -> list[tuple[int, int]]:
    """The axis and the step for each of `count` tensors."""
    if {len(axes), len(directions)} - {0, count}:
        raise invalid("its axes and directions", (axes, directions), f"{count} of each")
    steps = [-1 if is_backward else 1 for is_backward in directions or [0] * count]
    return list(zip(axes or [0] * count, steps, strict=True))


def _scan(
    *values: Any,
    body: _Body,
    reads: list[tuple[int, int]],
    writes: list[tuple[int, int]],
    empties: list[Array],
    types: list[Any],
) -> list[Array]:
    count = len(types) - len(writes)
    states, outer, rows = values[:count], values[count + len(reads) :], []
    pairs = zip(values[count:], reads, strict=False)
    scanned = [np.moveaxis(x, axis, 0)[::step] for x, (axis, step) in pairs]
    if len(lengths := set(map(len, scanned))) > 1:
        raise invalid("the lengths of its scanned inputs", sorted(lengths), "one length")
    for index in range(len(scanned[0])):
        results = body(*states, *(x[index, ...] for x in scanned), *outer)
        states = tuple(results[:count])
        rows.append(results[count:])
    stacks = zip(_stacked(rows, empties), writes, strict=True)
    return [*states, *(np.moveaxis(y[::step], 0, axis) for y, (axis, step) in stacks)]


_SCAN = _define("Scan", _load_scan, _scan)


def _batched_scan(lengths: Array | None, *values: Any, **attrs: Any) -> list[Array]:
    count = len(attrs["types"]) - len(attrs["writes"])
    end = count + len(attrs["reads"])
    (batch, longest), rows = values[count].shape[:2], []
    for index in range(batch):
        length = longest if lengths is None else lengths[index]
        if not 0 <= length <= longest:
            raise invalid("a sequence's length", int(length), f"0 to {longest}")
        states = [x[index, ...] for x in values[:count]]
        scanned = [x[index, :length] for x in values[count:end]]
        results = _scan(*states, *scanned, *values[end:], **attrs)
        padded = [
            np.pad(y, [(0, longest - length)] + [(0, 0)] * (y.ndim - 1)) for y in results[count:]
        ]
        rows.append(results[:count] + padded)
    return _stacked(rows, [*values[:count], *(y[None][:0] for y in attrs["empties"])])


_BATCHED_SCAN = replace(_SCAN, interpret=_batched_scan)
