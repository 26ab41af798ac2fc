"""The matrix multiplication primitive."""

from numpy.typing import DTypeLike

from pyonednn.base.exporting import public
from pyonednn.execution import primitive
from pyonednn.primitives.matmul.planner import IMPLEMENTATIONS
from pyonednn.primitives.matmul.problem import MatmulProblem
from pyonednn.values.attributes import PrimitiveAttr
from pyonednn.values.engine import Engine
from pyonednn.values.memory import MemoryDesc


@public
class Matmul(primitive.Primitive):
    """`dst = post_ops(src @ weights + bias)`, with a convolution's types and arithmetic."""

    class PrimitiveDesc(primitive.PrimitiveDesc):
        """src is (..., M, K), weights are (..., K, N), and `dst` may be just a data type.

        All tensors have one rank, the bias too. Dims of 1 broadcast in the batch and in the bias.
        Weights in layout "any" are packed once, by `reorder`; others are packed at every call.

        One value for each column is mask `1 << (rank - 1)`. Scales take any mask that leaves K
        out. So do src's zero points, or K alone. The weights' take 0 or each column, and dst's any
        mask. K is at most 2**21.
        """

        src_desc = primitive.TensorDesc()
        weights_desc = primitive.TensorDesc()
        bias_desc = primitive.OptionalTensorDesc()
        dst_desc = primitive.TensorDesc()

        def __init__(
            self,
            *,
            src: MemoryDesc,
            weights: MemoryDesc,
            bias: MemoryDesc | None = None,
            dst: MemoryDesc | DTypeLike,
            attr: PrimitiveAttr | None = None,
            engine: Engine | None = None,
        ) -> None:
            attr = primitive.checked_attr(attr)
            problem = MatmulProblem.of(src, weights, bias, dst, attr)
            super().__init__(problem, IMPLEMENTATIONS, attr, engine)
