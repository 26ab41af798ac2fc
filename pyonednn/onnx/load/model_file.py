"""Reads a model, and remembers it for pickling without a second copy of its weights."""

import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeAlias

from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from pyonednn.base.errors import InvalidArguments, Unimplemented, invalid, printable
from pyonednn.onnx.load.messages import DATA_FIELDS, is_external, pb
from pyonednn.onnx.load.nodes import TOO_DEEP

ModelSource: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview | pb.ModelProto


def read(source: ModelSource) -> pb.ModelProto:
    """A model of our own, which may be changed."""
    model = pb.ModelProto()
    try:
        if isinstance(source, pb.ModelProto):
            model.CopyFrom(source)
        elif isinstance(source, (bytes, bytearray, memoryview)):
            model.ParseFromString(bytes(source))
        elif isinstance(source, (str, os.PathLike)):
            model.ParseFromString(Path(source).read_bytes())
            for tensor in _tensors(model):
                if is_external(tensor):
                    _inline(tensor, Path(source))
        else:
            raise invalid("model", source, "a path, bytes or an onnx.ModelProto")
    except InvalidArguments:
        raise
    except (DecodeError, ValueError, TypeError) as error:
        if "MaxDepth" in str(error):  # Protobuf's own limit comes before we can count.
            raise Unimplemented(TOO_DEEP) from None
        raise InvalidArguments(f"model: it is damaged, or is no ONNX model: {error}") from None
    if not model.graph.output:
        raise InvalidArguments("model: it is damaged, or is no ONNX model: it has no outputs")
    if model.functions:
        from pyonednn.onnx.load import library

        return library.with_functions_inlined(model)
    return model


def _tensors(model: pb.ModelProto) -> Iterator[pb.TensorProto]:
    yield from model.graph.initializer
    nodes = [*model.graph.node, *(node for function in model.functions for node in function.node)]
    for node in nodes:
        for attribute in node.attribute:
            if attribute.HasField("t"):
                yield attribute.t
            elif attribute.HasField("g"):
                yield from attribute.g.initializer
                nodes += attribute.g.node


def _inline(tensor: pb.TensorProto, model: Path) -> None:
    """Reads in a tensor whose data is in a file of its own, inside the model's folder.

    A model that is a link has its target's folder too: download caches link both files to there.
    """
    entries = {entry.key: entry.value for entry in tensor.external_data}
    label = f"model: the file of '{printable(tensor.name)}'"
    location = entries.get("location", "")
    try:
        path = Path(os.path.realpath(model.parent / location, strict=True))
    except (OSError, ValueError):  # It is absent, behind a loop of links, or no file's name.
        path = None
    folders = (model.parent.resolve(), model.resolve().parent)
    if not (path and any(map(path.is_relative_to, folders)) and path.is_file()):
        raise invalid(label, location, f"a file inside {model.parent.absolute()}")
    offset, size = int(entries.get("offset", 0)), path.stat().st_size
    length = int(entries.get("length", size - offset))
    if not 0 <= offset <= offset + length <= size:
        raise InvalidArguments(f"{label}: has {size} bytes, expected {length} from {offset} on")
    with path.open("rb") as file:
        file.seek(offset)
        tensor.raw_data = file.read(length)
    tensor.ClearField("data_location")
    tensor.ClearField("external_data")


class StoredModel:
    """A model less the initializers that `weights` can give back. It takes those out of `model`."""

    def __init__(
        self, model: pb.ModelProto, weights: Mapping[str, Callable[[], NDArray[Any]]]
    ) -> None:
        self._weights = weights
        for tensor in model.graph.initializer:
            if tensor.name in weights:
                for name in DATA_FIELDS:
                    tensor.ClearField(name)
        self._rest: bytes = model.SerializeToString()

    def serialized(self) -> bytes:
        model = pb.ModelProto.FromString(self._rest)
        for tensor in model.graph.initializer:
            if tensor.name in self._weights:
                tensor.raw_data = self._weights[tensor.name]().tobytes()
        return bytes(model.SerializeToString())
