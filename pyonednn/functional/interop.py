"""A caller's tensors as arrays that primitives take, and results in the caller's own kind.

PyTorch is never imported: whoever passes one of its tensors has imported it already.
"""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyonednn.base.errors import InvalidArguments
from pyonednn.values.data_types import DataType
from pyonednn.values.memory import as_array

Array = NDArray[Any]


def torch_of(value: object) -> Any:
    """The PyTorch module if `value` is one of its tensors, else None."""
    torch = sys.modules.get("torch")
    return torch if torch is not None and isinstance(value, torch.Tensor) else None


def view(tensor: Any, name: str) -> Array:
    """The tensor's memory as an array, whatever its strides. Autograd is left behind."""
    if isinstance(tensor, (np.ndarray, np.generic)):
        return np.asarray(tensor)
    torch = torch_of(tensor)
    if torch is None:
        return as_array(tensor, name)
    if tensor.is_quantized:
        raise InvalidArguments(
            f"{name}: got a quantized PyTorch tensor, expected its integers: pass "
            f"{name}.int_repr(), with its scale in `scales` and its zero point in `zero_points`"
        )
    try:
        # Quicker than DLPack, which matters to a small convolution.
        tensor = tensor.detach()
        if tensor.dtype is torch.bfloat16:
            return np.asarray(tensor.view(torch.int16).numpy()).view(DataType.bf16.numpy)
        return np.asarray(tensor.numpy())
    except (TypeError, RuntimeError) as error:
        raise InvalidArguments(f"{name}: cannot view this tensor on the CPU: {error}") from None


def is_addressable(array: Array) -> bool:
    """Whether kernels can take it as it lies: aligned, and with no stride negative."""
    flags = array.flags
    return flags.aligned and (flags.c_contiguous or min(array.strides) >= 0)


def readable(tensor: object, name: str) -> Array:
    """A view, or a copy where kernels cannot take the view."""
    array = view(tensor, name)
    return array if is_addressable(array) else array.copy(order="K")


def writable(tensor: Any, name: str) -> Array:
    """A view for a result to go into."""
    if torch_of(tensor) and tensor.requires_grad:
        raise InvalidArguments(f"{name}: requires grad, but autograd cannot follow this write")
    array = view(tensor, name)
    if not array.flags.writeable:
        raise InvalidArguments(f"{name}: got a read-only array, expected a writable one")
    return array


def like(result: Array, original: object) -> Any:
    """`result` as a PyTorch tensor if `original` is one, without a copy."""
    torch = torch_of(original)
    if torch is None:
        return result
    if DataType.of(result.dtype) is DataType.bf16:
        return torch.from_numpy(result.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(result)


def data_type(dtype: object, name: str) -> DataType:
    """As `DataType.of`, and PyTorch's types too."""
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(dtype, torch.dtype):
        dtype = str(dtype).removeprefix("torch.")
    return DataType.of(dtype, name)
