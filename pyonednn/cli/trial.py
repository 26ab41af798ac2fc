"""Runs one benchdnn case: checks it against the reference, and times it."""

import math
import os
from typing import Any

import numpy as np

import pyonednn as dnn
from pyonednn.benchdnn.case import Case
from pyonednn.cli import data, timing
from pyonednn.cli.data import Array
from pyonednn.execution.arguments import Tensor
from pyonednn.execution.primitive import Primitive
from pyonednn.execution.signature import Signature
from pyonednn.values.post_ops import Eltwise

FLOAT_TOLERANCE = 1e-5
# winograd_8bit's mean error, over the result's mean magnitude.
APPROXIMATE_TOLERANCE = 0.15
_LAST_PLACE = {dnn.DataType.bf16: 2.0**-7, dnn.DataType.f16: 2.0**-10}


def create(case: Case, engine: dnn.Engine) -> Primitive:
    kind: Any
    if case.shape.driver == "--matmul":
        kind = dnn.Matmul
    elif case.shape.driver == "--deconv":
        kind = dnn.DeconvolutionForward
    elif case.is_forward:
        kind = dnn.ConvolutionForward
    elif case.direction == "BWD_D":
        kind = dnn.ConvolutionBackwardData
    else:
        kind = dnn.ConvolutionBackwardWeights
    primitive: Primitive = kind(kind.PrimitiveDesc(**case.keywords(), engine=engine))
    return primitive


def measure(case: Case, primitive: Primitive, seconds: float) -> timing.Timing:
    _require_memory(primitive, bytes_per_element=4)
    values = data.values_for(case, primitive.pd._selection.signature, checking=False)
    return timing.measure(primitive.bind(**_laid_out(primitive, values)), seconds)


def find_fault(case: Case, primitive: Primitive) -> str | None:
    """How the primitive's outputs differ from the reference's, or None if they agree."""
    _require_memory(primitive, bytes_per_element=32)
    pd, signature = primitive.pd, primitive.pd._selection.signature
    values = data.values_for(case, signature, checking=True)
    outputs = primitive.execute(**_laid_out(primitive, values))
    expected = pd._problem.run_reference(pd.attr, in_float64=True, **_keywords(signature, values))
    names = [a.name for a in signature.arguments if isinstance(a, Tensor) and a.output]
    if len(names) == 1:
        outputs, expected = [outputs], [expected]
    is_exact = case.types[0].is_integer and not any(
        isinstance(op, Eltwise) and op.algorithm.is_transcendental for op in pd.attr.post_ops
    )
    for name, output, wanted in zip(names, outputs, expected, strict=True):
        if pd.algorithm == "winograd_8bit":
            fault = compare_roughly(output.numpy(), wanted)
        else:
            fault = compare(output.numpy(), wanted, exactly=is_exact)
        if fault:
            return f"{name}: {fault}"
    return None


@np.errstate(invalid="ignore")
def compare(output: Array, expected: Array, *, exactly: bool) -> str | None:
    """Short of exactness, a value may be off by f32's rounding errors and a last place."""
    dtype = dnn.DataType.of(expected.dtype)
    got, wanted = output.astype(np.float64), expected.astype(np.float64)
    agree = (got == wanted) | (np.isnan(got) & np.isnan(wanted))
    if not exactly:
        last_place = 1 if dtype.is_integer else _LAST_PLACE.get(dtype, 0) * np.abs(wanted)
        tolerance = FLOAT_TOLERANCE * (1 + np.abs(wanted)) + last_place
        agree |= np.isfinite(wanted) & (np.abs(got - wanted) <= tolerance)
    if agree.all():
        return None
    first = tuple(map(int, np.unravel_index(np.argmin(agree), agree.shape)))
    return (
        f"{np.count_nonzero(~agree)} of {agree.size} values differ; "
        f"at {first}, got {got[first]:.9g}, expected {wanted[first]:.9g}"
    )


def compare_roughly(output: Array, expected: Array) -> str | None:
    wanted = expected.astype(np.float64)
    error, size = np.abs(output.astype(np.float64) - wanted).sum(), np.abs(wanted).sum()
    if error <= APPROXIMATE_TOLERANCE * size:
        return None
    return f"the errors sum to {error:.3g}, over {APPROXIMATE_TOLERANCE:.0%} of {size:.3g}"


def _laid_out(primitive: Primitive, values: dict[str, Array]) -> dict[str, Any]:
    """The arguments of `execute`, with each tensor in a `Memory` of the layout that it wants."""
    pd, signature = primitive.pd, primitive.pd._selection.signature
    arguments: dict[str, Any] = dict(values)
    for tensor in (a for a in signature.arguments if isinstance(a, Tensor)):
        name, desc = tensor.name, tensor.desc
        if name in values and desc.strides is None:
            arguments[name] = dnn.reorder(values[name], desc, engine=pd.engine)
        else:
            arguments[name] = dnn.Memory(desc)
            if name in values:
                arguments[name].numpy()[...] = values[name]
            if desc.overlaps_itself:  # The reference too must see only each place's last write.
                values[name] = arguments[name].numpy()
    if pd.attr.scratchpad_mode is dnn.ScratchpadMode.user:
        arguments["scratchpad"] = dnn.Memory(pd.scratchpad_desc)
    return _keywords(signature, arguments)


def _keywords(signature: Signature, values: dict[str, Any]) -> dict[str, Any]:
    """Values by their arguments' names, nested as `execute` and the reference take them."""
    call: dict[str, Any] = {}
    for argument in (a for a in signature.arguments if a.name in values):
        value = values[argument.name]
        if argument.key is None:
            call[argument.keyword] = value
        else:
            group = call.setdefault(argument.keyword, {})
            group[argument.key] = (group[argument.key], value) if argument.part else value
    return call


def _require_memory(primitive: Primitive, bytes_per_element: int) -> None:
    """Linux would grant more than it has, and then kill a process."""
    descs = primitive.pd._selection.plan.descs.values()
    needed = sum(desc.size + bytes_per_element * math.prod(desc.dims) for desc in descs)
    present = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if needed > present:
        raise MemoryError(f"it needs about {needed >> 30} GiB, and there are {present >> 30}")
