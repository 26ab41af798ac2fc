"""Which dot product a direct convolution uses, and the corrections that make it exact.

With `a` and `w` as the GEMM sees them, and `za` and `zw` their zero points:

    sum((a - za) * (w - zw)) = sum(a * w) + za * -sum(w) + zw * -sum(a - za)

s16 has room to subtract `za` beforehand. Bytes have not, and must be u8 times s8, so an s8 source
and u8 weights are shifted by 128 along with their zero points. AMX takes either source.
"""

from typing import NamedTuple

from pyonednn._native import MOST_STAGGERED_STEPS
from pyonednn.base.isa import Isa
from pyonednn.execution.schedule import ScheduleBuilder, Word
from pyonednn.planning.band import Conversion
from pyonednn.planning.epilogue import Accumulate
from pyonednn.planning.view import ELEMENT_SIZES, View
from pyonednn.primitives.convolution import setup
from pyonednn.primitives.convolution.panels import Panels
from pyonednn.primitives.convolution.problem import ConvolutionProblem
from pyonednn.primitives.convolution.staggered_panels import StaggeredOrWidePanels
from pyonednn.values.attributes import PrimitiveAttr

_MANY_INPUTS = 32  # With fewer, a lane that is only partly filled costs what bytes save.


class Corrections(NamedTuple):
    """The views have one axis: a group's lanes for the first, all output channels for the other."""

    conversion: Conversion
    compensation: View | None
    """`za * -sum(w)`, for each lane of each panel."""
    weights_zero_point: View | None


def choose_panels(isa: Isa, problem: ConvolutionProblem, attr: PrimitiveAttr) -> Panels:
    """The weights' layout, which also decides the dot product."""
    # A zero point for each input channel does not factor out of the sum.
    allows_bytes = problem.is_int8 and not attr.zero_points.get("src")
    if problem.is_int8:
        dtype = "s8" if allows_bytes and isa.has_vnni else "s16"
    else:
        is_native = problem.src.dtype == "bf16" and isa.includes(Isa.avx512_core_bf16)
        dtype = "bf16" if is_native else "f32"
    sums_source = "weights" in attr.zero_points or (problem.weights.dtype, dtype) == ("u8", "s8")
    shape = (isa.lanes, problem.groups, problem.outputs, problem.inputs, problem.kernel)

    may_stagger = allows_bytes and dtype == "s16" and (sums_source or problem.weights.dtype == "s8")
    is_packed_once = problem.weights.is_any or problem.weights.packed is not None
    fills_lanes = problem.inputs % 4 == 0 or problem.inputs >= _MANY_INPUTS
    if (
        may_stagger
        and is_packed_once
        and fills_lanes
        and problem.inputs <= 4 * MOST_STAGGERED_STEPS
    ):
        return StaggeredOrWidePanels(dtype, *shape, sums_source=sums_source)

    last = problem.axes[-1]
    wastes_lanes = problem.inputs * ELEMENT_SIZES[dtype] % 4 != 0
    # A run's last lane then reaches into the next pixel: harmless times zero, unless it is NaN.
    joins = wastes_lanes and problem.is_int8 and last.dilation == 1 and last.stride <= last.kernel
    return Panels(dtype, *shape, joined_taps=last.kernel if joins else 1, sums_source=sums_source)


def fold_corrections(
    s: ScheduleBuilder,
    isa: Isa,
    problem: ConvolutionProblem,
    attr: PrimitiveAttr,
    panels: Panels,
    weights: Word,
) -> Corrections:
    """Plans the calls that prepare them from the zero points of one execution."""
    outputs = problem.dst.dims[1]
    weights_zero_point = setup.zero_points(s, attr, "weights", outputs)
    if panels.dtype == "bf16":
        return Corrections(Conversion("bf16"), None, None)
    if panels.dtype != "s8":
        return Corrections(setup.widening(s, isa, problem, attr), None, weights_zero_point)

    if problem.weights.dtype == "u8":
        shift = View.constant(s, "s32", -128, 1)
        terms = [Accumulate(term) for term in (shift, weights_zero_point) if term]
        count = outputs if attr.zero_points.get("weights") else 1
        weights_zero_point = setup.summed(s, isa, "weights_zero_points", count, terms)

    a_type = problem.src.dtype if panels.tile_steps else "u8"
    lanes = panels.groups * panels.panels * panels.lanes
    sums = weights + panels.sums_offset
    return Corrections(
        *setup.as_bytes(s, isa, problem, attr, a_type, sums, lanes), weights_zero_point
    )
