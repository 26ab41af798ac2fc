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

from pyonednn.base.errors import InvalidArguments, Unimplemented, invalid
from pyonednn.onnx.graph import Array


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

__all__ = ["DATA_FIELDS", "TYPES", "attribute_value", "element_type", "pb", "to_array"]

# For each type, ONNX's name for it and the field that holds a tensor that has no raw data.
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
    pb.AttributeProto.TENSOR: "t",
}
# The fields that an attribute may use, whatever its operator. Any other attribute is an integer.
_FIELDS_BY_NAME = {
    name: fields.split()
    for fields, names in (
        ("f i", "alpha beta bias cubic_coeff_a epsilon extrapolation_value max min momentum ratio"),
        ("f", "value_float"),
        ("floats", "value_floats"),
        ("ints", "axes dilations ends kernel_shape pads perm split starts strides value_ints"),
        ("s", "auto_pad coordinate_transformation_mode keep_aspect_ratio_policy"),
        ("s", "mode nearest_mode round_mode"),
        ("t f", "value"),
    )
    for name in names.split()
}
# Weights are freed once they are packed. The heap would keep their room, and pages go back.
_BYTES_FOR_OWN_PAGES = range(32 << 10, 32 << 20)


def element_type(code: int) -> np.dtype[Any]:
    """The dtype for one of ONNX's type codes."""
    if code in _DTYPES:
        return _DTYPES[code]
    if code and code in pb.TensorProto.DataType.values():
        name = pb.TensorProto.DataType.Name(code).lower()
        raise Unimplemented(f"tensors of {name} are not supported")
    raise invalid("model: an element type", code, "one that ONNX defines")


def to_array(tensor: pb.TensorProto) -> Array:
    dtype, dims = element_type(tensor.data_type), tuple(tensor.dims)
    if tensor.data_location == pb.TensorProto.EXTERNAL:
        raise InvalidArguments("its data is in another file, so pass the model's path")
    if data := tensor.raw_data:
        array = np.frombuffer(_in_own_pages(data), dtype)
    elif dtype == np.float16:  # The field has their bits.
        array = np.array(tensor.int32_data, np.uint16).view(dtype)
    else:
        array = np.array(getattr(tensor, TYPES[dtype][1]), dtype)
    if min(dims, default=0) < 0 or array.size != math.prod(dims):
        raise InvalidArguments(f"got {array.size} values for a tensor of shape {dims}")
    return array.reshape(dims)


def _in_own_pages(data: bytes) -> bytes | mmap.mmap:
    if len(data) not in _BYTES_FOR_OWN_PAGES:
        return data
    pages = mmap.mmap(-1, len(data), access=mmap.ACCESS_COPY)
    pages.write(data)
    return pages


def attribute_value(attribute: pb.AttributeProto) -> Any:
    name, field = attribute.name, _ATTRIBUTE_FIELDS.get(attribute.type)
    if field is None or name == "value_string":
        raise Unimplemented(f"the type of its attribute {name!r} is not supported")
    if field not in _FIELDS_BY_NAME.get(name, ["i"]):
        kind = pb.AttributeProto.AttributeType.Name(attribute.type)
        raise InvalidArguments(f"it takes no attribute {name!r} of type {kind}")
    value = getattr(attribute, field)
    if field == "t":
        return to_array(value)
    if field == "s":
        return value.decode()
    return value if field in ("f", "i") else list(value)
