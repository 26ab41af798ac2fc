"""LayerNormalizationForward."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from numpy.typing import DTypeLike

from pyonednn import reference
from pyonednn.base.errors import invalid
from pyonednn.base.exporting import public
from pyonednn.base.sizes import same
from pyonednn.execution import primitive
from pyonednn.execution.dispatch import Implementation, Plan
from pyonednn.execution.schedule import ScheduleBuilder
from pyonednn.execution.tensor_checks import check_desc, output_desc
from pyonednn.planning.attributes import output_epilogue
from pyonednn.planning.epilogue import Epilogue
from pyonednn.planning.row_stage import RowWork
from pyonednn.planning.rows import Rows, Terms
from pyonednn.primitives.rows.problem import NormalizationProblem, affine_desc, along_axis
from pyonednn.values.attributes import PrimitiveAttr
from pyonednn.values.engine import Engine
from pyonednn.values.memory import MemoryDesc
from pyonednn.values.rows import checked_epsilon


@dataclass(frozen=True)
class LayerNormalizationProblem(NormalizationProblem):
    rms: bool

    def run_reference(self, attr: PrimitiveAttr, **arguments: Any) -> Any:
        return reference.layer_normalization(
            epsilon=self.epsilon, rms=self.rms, dtype=self.dst.dtype, attr=attr, **arguments
        )


def _normalize(
    problem: LayerNormalizationProblem,
    s: ScheduleBuilder,
    rows: Rows,
    terms: Terms,
    epilogue: Epilogue,
) -> None:
    rows.map(s, rows.normalized(s, terms, problem.epsilon, problem.rms), epilogue)


def init_conf(problem: LayerNormalizationProblem, attr: PrimitiveAttr, engine: Engine) -> Plan:
    s, src = ScheduleBuilder(engine), problem.src
    if not any(same(dim, 0) for dim in src.dims):
        affine = problem.affine(s, axis=src.ndim - 1)
        epilogue = output_epilogue(s, attr, problem.dst).after(*affine)
        work = RowWork(partial(_normalize, problem), passes=2 if problem.rms else 3)
        along_axis(s, attr, src, src.ndim - 1, epilogue, work)
    return Plan(problem.reference_descs(), s.finish())


IMPLEMENTATIONS = (Implementation("layer_normalization", init_conf),)


@public
class LayerNormalizationForward(primitive.Primitive):
    """`(x - mean) / sqrt(variance + epsilon) * scale + shift` over the last dim. dst may be src.

    x is src dequantized, and the result goes through the post-ops and is quantized. The bits are
    the same on every ISA and in every layout.
    """

    class PrimitiveDesc(primitive.PrimitiveDesc):
        """`scale` and `shift` have src's last dim alone, and `dst` may be just a data type.

        With `rms` the mean is taken as 0. src and dst take scales and zero points with any mask.
        """

        src_desc = primitive.TensorDesc()
        scale_desc = primitive.OptionalTensorDesc()
        shift_desc = primitive.OptionalTensorDesc()
        dst_desc = primitive.TensorDesc()

        def __init__(
            self,
            *,
            src: MemoryDesc,
            dst: MemoryDesc | DTypeLike,
            scale: MemoryDesc | None = None,
            shift: MemoryDesc | None = None,
            epsilon: float = 1e-5,
            rms: bool = False,
            attr: PrimitiveAttr | None = None,
            engine: Engine | None = None,
        ) -> None:
            attr, src = primitive.checked_attr(attr), check_desc("src", src, any_is="abx")
            if not isinstance(rms, bool):
                raise invalid("rms", rms, "True or False")
            problem = LayerNormalizationProblem(
                src,
                output_desc("dst", dst, src.dims, like=src),
                affine_desc("scale", scale, src.dims[-1], "the last dim of src"),
                affine_desc("shift", shift, src.dims[-1], "the last dim of src"),
                checked_epsilon(epsilon),
                rms,
            )
            problem.check("a layer normalization", attr)
            super().__init__(problem, IMPLEMENTATIONS, attr, engine)
