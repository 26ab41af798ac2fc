"""Which dot product a GEMM uses, and the corrections that make it exact.

With `a` and `w` as the GEMM sees them, and `za` and `zw` their zero points:

    sum((a - za) * (w - zw)) = sum(a * w) + za * -sum(w) + zw * -sum(a - za)

s16 has room to subtract `za` beforehand. Bytes have not, and must be u8 times s8, so an s8 source
and u8 weights are shifted by 128 along with their zero points. AMX takes either source.
"""

import dataclasses
from typing import NamedTuple

from pyonednn._native import MOST_STAGGERED_TERMS
from pyonednn.base.isa import Isa
from pyonednn.base.sizes import Size, is_open
from pyonednn.execution.dispatch import Refusal
from pyonednn.execution.schedule import ScheduleBuilder, Word
from pyonednn.planning import zero_points
from pyonednn.planning.band import Conversion
from pyonednn.planning.epilogue import Accumulate
from pyonednn.planning.gemm.kernels import AMX_ROWS
from pyonednn.planning.gemm.panels import Panels
from pyonednn.planning.gemm.staggered import StaggeredOrWidePanels
from pyonednn.planning.spans import even_size
from pyonednn.planning.view import ELEMENT_SIZES, View
from pyonednn.values.attributes import PrimitiveAttr
from pyonednn.values.data_types import DataType

_MANY_INPUTS = 32  # With fewer, a lane that is only partly filled costs what bytes save.
_AMX_ROW_BYTES = 64


class Product(NamedTuple):
    """What is multiplied, whichever primitive asks. The channels are those of one group."""

    src_type: DataType
    weights_type: DataType
    attr: PrimitiveAttr
    """Only the zero points of src and the weights count: one, or one for each channel."""
    groups: int
    outputs: Size
    inputs: Size
    kernel: tuple[int, ...] = ()
    taps_touch: bool = False
    """Whether a band holds a row of the kernel's taps side by side."""
    may_stagger: bool = False
    """Whether the weights are packed once, and lie in one form as a whole."""


class Corrections(NamedTuple):
    """The views have one axis: a group's lanes for the first, all output channels for the other."""

    conversion: Conversion
    compensation: View | None
    """`za * -sum(w)`, for each lane of each panel."""
    weights_zero_point: View | None


def choose_panels(isa: Isa, product: Product, given: object = None) -> Panels:
    """The weights' layout, which also decides the dot product. It is `given`, if that will do."""
    src_type, weights_type, attr, groups, outputs, inputs, kernel, *_ = product
    # A zero point for each input channel does not factor out of the sum.
    allows_bytes = src_type.is_integer and not attr.zero_points.get("src")
    if src_type.is_integer:
        dtype = "s8" if allows_bytes and isa.has_vnni else "s16"
    else:
        dtype = "bf16" if src_type == "bf16" and isa.includes(Isa.avx512_core_bf16) else "f32"
    sums_source = "weights" in attr.zero_points or (weights_type, dtype) == ("u8", "s8")
    merged = _groups_to_merge(isa, product)
    inputs *= merged
    shape = (isa.lanes, groups // merged, outputs * merged, inputs, kernel)

    if (
        product.may_stagger
        and allows_bytes
        and dtype == "s16"
        and (sums_source or weights_type == "s8")
        and (inputs % 4 == 0 or inputs >= _MANY_INPUTS)
        and inputs <= 4 * MOST_STAGGERED_TERMS
    ):
        either = StaggeredOrWidePanels(dtype, *shape, sums_source=sums_source, merged=merged)
        return next((form for form in either.forms if form == given), either)

    # A segment's last lane then reaches into the next pixel: harmless times zero, unless it is NaN.
    joins = product.taps_touch and src_type.is_integer and inputs * ELEMENT_SIZES[dtype] % 4 != 0
    return Panels(dtype, *shape, kernel[-1] if joins else 1, sums_source, merged=merged)


def _groups_to_merge(isa: Isa, product: Product) -> int:
    """Narrow groups that share a vector take no more products, and one epilogue for them all.

    The weights between them are 0. That would let a NaN across, and a zero point would move it.
    """
    src_type, _, attr, groups, outputs, _, kernel, *_ = product
    if groups < 2 or not (kernel and src_type.is_integer) or "weights" in attr.zero_points:
        return 1
    return next((n for n in range(isa.lanes // max(int(outputs), 1), 1, -1) if groups % n == 0), 1)


def choose_amx_panels(isa: Isa, product: Product) -> Panels:
    """Likewise for AMX, wherever the channels fill one of its tiles."""
    if not product.src_type.is_integer and product.src_type != "bf16":
        raise Refusal(f"tiles multiply int8 and bf16, not {product.src_type}")
    if is_open(product.inputs) or is_open(product.outputs):
        raise Refusal("a tile's channels must be known beforehand")
    panels = choose_panels(isa, product._replace(taps_touch=False))
    if panels.dtype == "s16":
        raise Refusal("a src zero point for each channel needs 16-bit products")
    inputs = _AMX_ROW_BYTES // product.src_type.size
    if product.inputs < inputs or product.outputs < panels.lanes:
        raise Refusal(f"a tile takes {inputs} input and {panels.lanes} output channels of a group")
    # One shape serves all of a segment. Unless a fair size divides it, zeros pad the segment.
    terms = panels.terms
    divisors = (size for size in range(AMX_ROWS, AMX_ROWS // 2, -1) if terms % size == 0)
    return dataclasses.replace(panels, amx_terms=next(divisors, even_size(terms, AMX_ROWS)))


def a_type(product: Product, panels: Panels) -> str:
    """The type in which the GEMM reads the source."""
    if panels.dtype != "s8":
        return panels.dtype
    return product.src_type if panels.amx_terms else "u8"


def fold_corrections(
    s: ScheduleBuilder, product: Product, panels: Panels, weights: Word
) -> Corrections:
    """Plans the calls that prepare them from the zero points."""
    attr, outputs = product.attr, product.groups * product.outputs
    dtype, weights_zero_point = (
        a_type(product, panels),
        zero_points.given(s, attr, "weights", outputs),
    )
    if panels.dtype != "s8":
        conversion = zero_points.widening(s, attr, dtype, product.groups * product.inputs)
        return Corrections(conversion, None, weights_zero_point)

    if product.weights_type == "u8":
        shift = View.constant(s, "s32", -128, 1)
        terms = [Accumulate(term) for term in (shift, weights_zero_point) if term]
        count = outputs if attr.zero_points.get("weights") else 1
        weights_zero_point = zero_points.summed(s, "weights_zero_points", count, terms)

    sums, lanes = weights + panels.sums_offset, panels.groups * panels.panels * panels.lanes
    conversion, compensation = zero_points.compensated(
        s, attr, product.src_type, dtype, sums, lanes
    )
    return Corrections(conversion, compensation, weights_zero_point)
