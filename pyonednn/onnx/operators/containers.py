"""The operators of sequences and optionals. None changes a sequence: each makes a new list."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from pyonednn.base.errors import InvalidArguments, invalid
from pyonednn.onnx.graph import BOOL, S64, Array, DType, common_type
from pyonednn.onnx.load.messages import pb, stored_type
from pyonednn.onnx.load.value_types import Container, type_name, value_type
from pyonednn.onnx.operators.registry import define


def _sequence_of(*dtypes: DType) -> Container:
    if not dtypes or not all(isinstance(dtype, np.dtype) for dtype in dtypes):
        raise invalid("the elements' types", list(map(type_name, dtypes)), "tensors")
    return Container("sequence", common_type(*dtypes))


def _element(sequence: Any, *_others: Any, **_attrs: Any) -> Any:
    if sequence.kind != "sequence":
        raise invalid("the input's type", type_name(sequence), "a sequence")
    return sequence.element


def _length_type(sequence: Any) -> DType:
    _element(sequence)
    return S64


def _index(position: Array, length: int, last: int) -> int:
    if position.size != 1 or position.dtype.kind != "i" or not -length <= position.item() <= last:
        raise invalid("position", position.tolist(), f"one integer from {-length} to {last}")
    return int(position.item() + length * (position.item() < 0))


def _at(sequence: list[Array], position: Array) -> Array:
    return sequence[_index(position, len(sequence), len(sequence) - 1)]


def _insert(sequence: list[Array], tensor: Array, position: Array | None = None) -> Any:
    length = len(sequence)
    at = length if position is None else _index(position, length, length)
    return [[*sequence[:at], tensor, *sequence[at:]]]


def _erase(sequence: list[Array], position: Array | None = None) -> Any:
    at = _index(np.array(-1) if position is None else position, len(sequence), len(sequence) - 1)
    return [sequence[:at] + sequence[at + 1 :]]


def _concat(sequence: list[Array], *, axis: int, new_axis: int = 0) -> Array:
    return np.stack(sequence, axis) if new_axis else np.concatenate(sequence, axis)


def _split(x: Array, split: Array | None = None, *, axis: int = 0, keepdims: int = 1) -> Any:
    length = x.shape[normalize_axis_index(axis, x.ndim)]
    if split is None:
        parts = np.split(x, length, axis) if length else []
        return [parts if keepdims else [part.squeeze(axis) for part in parts]]
    if split.dtype.kind == "i" and split.ndim == 0 and split > 0:
        return [np.split(x, range(split, length, split), axis) if length else []]
    if split.dtype.kind == "i" and split.ndim == 1 and split.sum() == length and all(split >= 0):
        return [np.split(x, split.cumsum(), axis)[:-1]]
    raise invalid("split", split.tolist(), f"a positive size, or sizes that add up to {length}")


define(
    "SequenceEmpty",
    dtype=lambda *, dtype=pb.TensorProto.FLOAT: _sequence_of(stored_type(dtype)),
    interpret=lambda *, dtype=None: [[]],
)
define("SequenceConstruct", dtype=_sequence_of, interpret=lambda *tensors: [list(tensors)])
define(
    "SequenceLength",
    dtype=_length_type,
    interpret=lambda sequence: np.array(len(sequence), S64),
)
define("SequenceAt", dtype=_element, interpret=_at)
define(
    "SequenceInsert",
    dtype=lambda sequence, tensor, *_: _sequence_of(_element(sequence), tensor),
    interpret=_insert,
)
define("SequenceErase", dtype=lambda *inputs: _sequence_of(_element(*inputs)), interpret=_erase)
define("ConcatFromSequence", dtype=_element, interpret=_concat)
define("SplitToSequence", dtype=lambda x, *_, **__: _sequence_of(x), interpret=_split)


def _optional(x: Any = None, *, type: pb.TypeProto | None = None) -> list[Any]:
    return [x]


def _optional_type(x: Any = None, *, type: pb.TypeProto | None = None) -> Container:
    if x is not None:
        return Container("optional", x)
    if type is None:
        raise InvalidArguments("it needs an input, or the attribute 'type'")
    return Container("optional", value_type(type))


def _held(x: Any) -> list[Any]:
    if x is None:
        raise InvalidArguments("its optional is empty")
    return [x]


define("Optional", dtype=_optional_type, interpret=_optional)
define(
    "OptionalHasElement",
    dtype=lambda x=None: BOOL,
    interpret=lambda x=None: np.array(x is not None),
)
define(
    "OptionalGetElement", dtype=lambda x: x.element if x.kind == "optional" else x, interpret=_held
)
