"""The pooling primitive."""

from numpy.typing import DTypeLike

from pyonednn.base.exporting import public
from pyonednn.execution import primitive
from pyonednn.primitives.pooling.problem import PoolingProblem
from pyonednn.primitives.pooling.stage import POOLING
from pyonednn.values.attributes import PrimitiveAttr
from pyonednn.values.engine import Engine
from pyonednn.values.geometry import PerAxis
from pyonednn.values.memory import MemoryDesc


@public
class PoolingForward(primitive.Primitive):
    """`dst = quantize(post_ops(pool(dequantize(src))))`, in 1 to 3 spatial dims.

    The bits are the same on every ISA. Channels-last is the fast layout, and a max pool
    from bytes to the same type is fastest with no attributes at all.
    """

    class PrimitiveDesc(primitive.PrimitiveDesc):
        """The geometry is a convolution's, and `dst` may be just a data type.

        A global pool has src's spatial dims as its `kernel`. Scales and zero points, of src and
        of dst, take mask 0, or 2 for one per channel.
        """

        src_desc = primitive.TensorDesc()
        dst_desc = primitive.TensorDesc()

        def __init__(
            self,
            *,
            src: MemoryDesc,
            dst: MemoryDesc | DTypeLike,
            algorithm: str,
            kernel: PerAxis,
            strides: PerAxis = 1,
            dilates: PerAxis = 0,
            padding_l: PerAxis = 0,
            padding_r: PerAxis | None = None,
            attr: PrimitiveAttr | None = None,
            engine: Engine | None = None,
        ) -> None:
            attr = primitive.checked_attr(attr)
            geometry = (strides, dilates, padding_l, padding_r)
            problem = PoolingProblem.of(src, dst, kernel, geometry, algorithm, attr)
            super().__init__(problem, (POOLING,), attr, engine, problem.algorithm)
