"""Zero points that differ between the rows of src. They factor out, so the GEMM never sees them:

    sum((a - za) * (w - zw)) = sum(a * (w - zw)) + za * sum(-1 * (w - zw))

The last sum is the product of one more row, which is exact in whichever form the weights lie.
"""

from collections.abc import Callable

from pyonednn.base.sizes import Size, is_several
from pyonednn.execution.schedule import ScheduleBuilder
from pyonednn.planning import attributes, elementwise
from pyonednn.planning.epilogue import Accumulate, Epilogue
from pyonednn.planning.gemm.arithmetic import Product
from pyonednn.planning.view import View
from pyonednn.primitives.matmul.problem import MatmulProblem
from pyonednn.values.attributes import PrimitiveAttr
from pyonednn.values.data_types import DataType

TimesWeights = Callable[[Product, tuple[Size, ...], View, Epilogue], None]
"""Records the product of a source with the problem's weights, for a result of some dims."""


def are_given(src: tuple[Size, ...], attr: PrimitiveAttr) -> bool:
    return any(map(is_several, attributes.masked_dims(src[:-1], attr.zero_points.get("src", 0))))


def left_to_gemm(src: tuple[Size, ...], attr: PrimitiveAttr) -> PrimitiveAttr:
    """It takes src's zero points if there is just one, or one for each index of K."""
    if are_given(src, attr):
        return _without_src(attr)
    if 0 < attr.zero_points.get("src", 0) < 1 << (len(src) - 1):
        return attr.replace(zero_points={**attr.zero_points, "src": 0})
    return attr


def compensation(
    s: ScheduleBuilder,
    problem: MatmulProblem,
    attr: PrimitiveAttr,
    product: Product,
    times_weights: TimesWeights,
) -> Accumulate:
    """The step, on dst's axes, that takes them out of the sums."""
    *batch, depth, columns = problem.weights.dims
    dims = (*batch, 1, columns)
    s.note("the zero points of src's rows take the product of one more row")
    with s.once():
        row = View.scratch(s, "minus_ones", "s8", (*[1] * len(batch), 1, depth))
        elementwise.copy(s, (depth,), View.constant(s, "s32", -1, 1), row.with_axes((-1,)))
        negated_sums = View.scratch(s, "negated_sums", "s32", dims)
        times_weights(product._replace(src_type=DataType.s8), dims, row, Epilogue(negated_sums))
    return Accumulate(negated_sums, attributes.zero_points(s, attr, "src", problem.src.dims))


def _without_src(attr: PrimitiveAttr) -> PrimitiveAttr:
    return attr.replace(zero_points={k: v for k, v in attr.zero_points.items() if k != "src"})
