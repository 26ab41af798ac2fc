"""ONNX's protobuf messages, and their tensors as arrays.

Only the message classes are taken from the `onnx` package. Importing all of it would bring in its
checker and operator schemas, which need as much memory as a MobileNet does.
"""

import importlib.machinery
import importlib.util
import math
import mmap
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from pyonednn.base.errors import InvalidArguments, Unimplemented, invalid, printable


def _import_alone(package: str, name: str) -> ModuleType:
    outer = importlib.util.find_spec(package)
    folders = outer and outer.submodule_search_locations
    spec = importlib.machinery.PathFinder.find_spec(name, folders) if folders else None
    if spec is None or spec.loader is None:
        raise ModuleNotFoundError("pyonednn.onnx needs: pip install 'pyonednn[onnx]'", name=package)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


if TYPE_CHECKING:
    from onnx import onnx_ml_pb2 as pb
else:  # Protobuf makes one class for each message, so these are the package's own.
    pb = _import_alone("onnx", "onnx_ml_pb2")

__all__ = ["pb"]

# The types that a plan can hold, each with ONNX's name and its field for data that is not raw.
TYPES: dict[np.dtype[Any], tuple[str, str]] = {
    **{np.dtype(n): (n, "int32_data") for n in ("bool", "int8", "uint8", "int16", "uint16")},
    **{np.dtype(n): (n, "int32_data") for n in ("int32", "float16")},
    **{np.dtype(n): (n, "uint64_data") for n in ("uint32", "uint64")},
    np.dtype("int64"): ("int64", "int64_data"),
    np.dtype("float32"): ("float", "float_data"),
    np.dtype("float64"): ("double", "double_data"),
}
DATA_FIELDS: set[Any] = {"raw_data", *(field for _, field in TYPES.values())}

_DTYPES = {pb.TensorProto.DataType.Value(name.upper()): dtype for dtype, (name, _) in TYPES.items()}
_ATTRIBUTE_FIELDS = {
    pb.AttributeProto.FLOAT: "f",
    pb.AttributeProto.FLOATS: "floats",
    pb.AttributeProto.INT: "i",
    pb.AttributeProto.INTS: "ints",
    pb.AttributeProto.STRING: "s",
    pb.AttributeProto.STRINGS: "strings",
    pb.AttributeProto.TENSOR: "t",
    pb.AttributeProto.SPARSE_TENSOR: "sparse_tensor",
    pb.AttributeProto.GRAPH: "g",
    pb.AttributeProto.TYPE_PROTO: "tp",
}
# Weights are freed once they are packed. The heap would keep their room, and pages go back.
_BYTES_FOR_OWN_PAGES = range(32 << 10, 32 << 20)


def element_type(code: int) -> np.dtype[Any]:
    """The dtype for one of ONNX's type codes, if a plan can hold it."""
    if code in _DTYPES:
        return _DTYPES[code]
    if code and code in pb.TensorProto.DataType.values():
        name = pb.TensorProto.DataType.Name(code).lower()
        raise Unimplemented(f"tensors of {name} are not supported")
    raise invalid("model: an element type", code, "one that ONNX defines")


def stored_type(code: int) -> np.dtype[Any]:
    """The dtype for any type code. Strings are objects, and narrow numbers are `ml_dtypes`'."""
    try:
        return element_type(code)
    except Unimplemented:
        from onnx import helper

        return helper.tensor_dtype_to_np_dtype(code)


def type_code(dtype: np.dtype[Any]) -> int:
    if dtype in TYPES:
        return int(pb.TensorProto.DataType.Value(TYPES[dtype][0].upper()))
    from onnx import helper

    return helper.np_dtype_to_tensor_dtype(dtype)


def is_external(tensor: pb.TensorProto) -> bool:
    return tensor.HasField("data_location") and tensor.data_location == pb.TensorProto.EXTERNAL


def to_array(tensor: pb.TensorProto) -> NDArray[Any]:
    dtype, dims = stored_type(tensor.data_type), tuple(tensor.dims[:])
    if is_external(tensor):
        raise InvalidArguments("its data is in another file, so pass the model's path")
    if dtype not in TYPES:
        from onnx import numpy_helper

        array = numpy_helper.to_array(tensor)
    elif data := tensor.raw_data:
        array = np.frombuffer(_in_own_pages(data), dtype)
    elif dtype == np.float16:  # The field has their bits.
        array = np.array(tensor.int32_data[:], np.uint16).view(dtype)
    else:
        array = np.array(getattr(tensor, TYPES[dtype][1])[:], dtype)
    if min(dims, default=0) < 0 or array.size != math.prod(dims):
        raise InvalidArguments(f"got {array.size} values for a tensor of shape {dims}")
    return array.reshape(dims)


def dense_array(tensor: pb.SparseTensorProto) -> NDArray[Any]:
    values, indices = to_array(tensor.values), to_array(tensor.indices)
    array = np.zeros(tensor.dims[:], values.dtype)
    if indices.dtype.kind != "i" or values.shape != indices.shape[:1]:
        raise InvalidArguments("expected an integer index for each value of a sparse tensor")
    array[tuple(indices.T) if indices.ndim > 1 else np.unravel_index(indices, array.shape)] = values
    return array


def _in_own_pages(data: bytes) -> bytes | mmap.mmap:
    if len(data) not in _BYTES_FOR_OWN_PAGES:
        return data
    try:
        pages = mmap.mmap(-1, len(data), access=mmap.ACCESS_COPY)
    except OSError as error:
        raise MemoryError(f"no memory for a tensor of {len(data)} bytes") from error
    pages.write(data)
    return pages


def attribute_value(attribute: pb.AttributeProto) -> Any:
    field = _ATTRIBUTE_FIELDS.get(attribute.type)
    if field is None:
        name = printable(attribute.name)
        raise Unimplemented(f"the type of its attribute '{name}' is not supported")
    value = getattr(attribute, field)
    if field == "t":
        return to_array(value)
    if field == "s":
        return value.decode()
    if field == "strings":
        return [text.decode() for text in value]
    if field == "sparse_tensor":
        return dense_array(value)
    return value[:] if field in ("floats", "ints") else value
