"""`OrtValue` and `IOBinding`. On the CPU, they are an array and two dicts of arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from pyonednn.onnx.graph import Array
from pyonednn.onnx.load.messages import stored_type, type_code
from pyonednn.onnx.load.value_types import type_name
from pyonednn.ort import errors


def _check_device(device_type: str) -> None:
    if device_type.lower() != "cpu":
        raise errors.NotImplemented(f"device_type: got {device_type!r}, and there is only 'cpu'")


def _no_addresses() -> errors.NotImplemented:
    return errors.NotImplemented("buffer_ptr: an address cannot be checked; bind an OrtValue")


class OrtValue:
    """It shares its array's memory."""

    def __init__(self, array: Array) -> None:
        self._array = array

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: Array, device_type: str = "cpu", device_id: int = 0
    ) -> "OrtValue":
        _check_device(device_type)
        return cls(numpy_obj)

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: DTypeLike | int,
        device_type: str = "cpu",
        device_id: int = 0,
    ) -> "OrtValue":
        if isinstance(element_type, int):
            element_type = stored_type(element_type)
        return cls.ortvalue_from_numpy(np.zeros(shape, element_type), device_type)

    def numpy(self) -> Array:
        return self._array

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def element_type(self) -> int:
        return type_code(self._array.dtype)

    def data_type(self) -> str:
        return type_name(self._array.dtype)

    def device_name(self) -> str:
        return "cpu"

    def is_tensor(self) -> bool:
        return isinstance(self._array, np.ndarray)

    def update_inplace(self, array: Array) -> None:
        own = self._array
        if (array.dtype, array.shape) != (own.dtype, own.shape):
            raise errors.InvalidArgument(
                f"an OrtValue of {own.dtype} {own.shape} cannot hold {array.dtype} {array.shape}"
            )
        own[...] = array


class IOBinding:
    """The feeds of a run, and where its results go."""

    def __init__(self, session: object) -> None:
        self._inputs: dict[str, Any] = {}
        self._destinations: dict[str, OrtValue | None] = {}
        self._results: list[OrtValue] = []

    def bind_cpu_input(self, name: str, arr_on_cpu: Array) -> None:
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._inputs[name] = ortvalue

    def bind_input(self, *arguments: object, **keywords: object) -> None:
        raise _no_addresses()

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: object = None,
        shape: object = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Each run makes a new array for it."""
        _check_device(device_type)
        if buffer_ptr is not None:
            raise _no_addresses()
        self._destinations[name] = None

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._destinations[name] = ortvalue

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._destinations.clear()
        self._results = []

    def synchronize_inputs(self) -> None:
        """There is no device to wait for."""

    synchronize_outputs = synchronize_inputs

    def get_outputs(self) -> list[OrtValue]:
        return list(self._results)

    def copy_outputs_to_cpu(self) -> list[Array]:
        return [value.numpy().copy() for value in self._results]

    def _store(self, results: Sequence[Array]) -> None:
        self._results = []
        for destination, result in zip(self._destinations.values(), results, strict=True):
            if destination:
                destination.update_inplace(result)
            self._results.append(destination or OrtValue(result))
