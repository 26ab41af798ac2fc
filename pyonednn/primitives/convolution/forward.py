"""The forward convolution primitive, and its implementations in order of preference."""

from numpy.typing import DTypeLike

from pyonednn.base.exporting import public
from pyonednn.execution import primitive
from pyonednn.primitives.convolution import winograd
from pyonednn.primitives.convolution.depthwise import DEPTHWISE
from pyonednn.primitives.convolution.direct import AMX, DIRECT
from pyonednn.primitives.convolution.problem import ConvolutionAlgorithm, ConvolutionProblem
from pyonednn.values.attributes import PrimitiveAttr
from pyonednn.values.engine import Engine
from pyonednn.values.geometry import PerAxis
from pyonednn.values.memory import MemoryDesc

IMPLEMENTATIONS = {
    ConvolutionAlgorithm.auto: (DEPTHWISE, AMX, winograd.EXACT, DIRECT),
    ConvolutionAlgorithm.direct: (DEPTHWISE, AMX, DIRECT),
    ConvolutionAlgorithm.winograd: (winograd.EXACT,),
    ConvolutionAlgorithm.winograd_8bit: (winograd.APPROXIMATE,),
}


@public
class ConvolutionForward(primitive.Primitive):
    """`dst = post_ops(src * weights + bias)`, in 1 to 3 spatial dims."""

    class PrimitiveDesc(primitive.PrimitiveDesc):
        """Weights are (OC, IC, ...), or (G, OC/G, IC/G, ...) with groups.

        `dst` may be just a data type. `dilates` counts the gaps between taps, so 0 is dense.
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
            strides: PerAxis = 1,
            dilates: PerAxis = 0,
            padding_l: PerAxis = 0,
            padding_r: PerAxis | None = None,
            algorithm: str = ConvolutionAlgorithm.auto,
            attr: PrimitiveAttr | None = None,
            engine: Engine | None = None,
        ) -> None:
            attr = primitive.checked_attr(attr)
            geometry = (strides, dilates, padding_l, padding_r)
            problem = ConvolutionProblem.of(src, weights, bias, dst, geometry, algorithm, attr)
            implementations = IMPLEMENTATIONS[problem.algorithm]
            super().__init__(problem, implementations, attr, engine, ConvolutionAlgorithm.direct)
