"""Runs a checked call on the NumPy reference, where no code can be generated."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyonednn.base.errors import Unimplemented
from pyonednn.execution.arguments import Scales, Tensor, ZeroPoints
from pyonednn.execution.dispatch import Problem
from pyonednn.execution.signature import Signature
from pyonednn.values.attributes import PrimitiveAttr
from pyonednn.values.memory import Memory


def run_reference(
    problem: Problem, attr: PrimitiveAttr, signature: Signature, values: list[Any]
) -> None:
    """`values` are what the binder accepted for each of the signature's arguments."""
    call: dict[str, Any] = {"scales": {}, "zero_points": {}, "post_ops": {}}
    outputs = []
    for argument, value in zip(signature.arguments, values, strict=True):
        if isinstance(argument, (Scales, ZeroPoints)):
            call[argument.keyword][argument.key] = argument.view(value)
        elif isinstance(argument, Tensor):
            if argument.desc.packed is not None:
                raise Unimplemented(
                    f"{argument.label}: only generated code handles {argument.desc}; make the "
                    "primitive descriptor again, and reorder the plain weights for it"
                )
            if argument.output:
                outputs.append(value)
            if argument.accumulates or not argument.output:
                _put(call, argument, value.numpy() if isinstance(value, Memory) else value)

    results = problem.run_reference(attr, **call)
    for output, result in zip(outputs, results if len(outputs) > 1 else [results], strict=True):
        _store(output, result)


def _put(call: dict[str, Any], tensor: Tensor, array: NDArray[Any]) -> None:
    if tensor.key is None:
        call[tensor.keyword] = array
    elif tensor.part is None:
        call[tensor.keyword][tensor.key] = array
    else:
        call[tensor.keyword][tensor.key] = (*call[tensor.keyword].get(tensor.key, ()), array)


def _store(output: Memory | NDArray[Any], result: NDArray[Any]) -> None:
    if not isinstance(output, Memory):
        output[...] = result
    else:
        padded = np.zeros(output.desc.padded_dims, output.desc.dtype.numpy)
        padded[tuple(map(slice, output.desc.dims))] = result
        factored = output._factored()
        factored[...] = padded.reshape(factored.shape)
