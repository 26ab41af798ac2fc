"""The attention primitive."""

from numpy.typing import DTypeLike

from pyonednn.base.exporting import public
from pyonednn.execution import primitive
from pyonednn.primitives.attention.planner import IMPLEMENTATIONS
from pyonednn.primitives.attention.problem import AttentionProblem
from pyonednn.values.attributes import PrimitiveAttr
from pyonednn.values.engine import Engine
from pyonednn.values.memory import MemoryDesc


@public
class Attention(primitive.Primitive):
    """`dst = post_ops(softmax(scale * query @ key.T + mask) @ value)`, in f32.

    A key that is masked by -inf changes no bit, and a row whose keys all are gives zeros.
    """

    class PrimitiveDesc(primitive.PrimitiveDesc):
        """query is (..., L, D), key (..., S, D) and value (..., S, E). `dst` may be a data type.

        All tensors have one rank, and dims of 1 broadcast in the batch and in the mask. `scale`
        defaults to 1 / sqrt(D). With `causal`, query i sees keys 0 to i. Every tensor but the mask
        takes scales and zero points with any mask.
        """

        query_desc = primitive.TensorDesc()
        key_desc = primitive.TensorDesc()
        value_desc = primitive.TensorDesc()
        mask_desc = primitive.OptionalTensorDesc()
        dst_desc = primitive.TensorDesc()

        def __init__(
            self,
            *,
            query: MemoryDesc,
            key: MemoryDesc,
            value: MemoryDesc,
            mask: MemoryDesc | None = None,
            dst: MemoryDesc | DTypeLike,
            scale: float | None = None,
            causal: bool = False,
            attr: PrimitiveAttr | None = None,
            engine: Engine | None = None,
        ) -> None:
            attr = primitive.checked_attr(attr)
            inputs = {"query": query, "key": key, "value": value, "mask": mask}
            problem = AttentionProblem.of(inputs, dst, scale, causal, attr)
            super().__init__(problem, IMPLEMENTATIONS, attr, engine)
