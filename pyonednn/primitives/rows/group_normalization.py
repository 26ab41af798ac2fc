"""GroupNormalizationForward.

Each channel is summed by itself, and then a group's channels. So one order suits every layout.
"""

import math
from dataclasses import dataclass
from typing import Any

from numpy.typing import DTypeLike

from pyonednn import reference
from pyonednn.base.errors import invalid
from pyonednn.base.exporting import public
from pyonednn.base.sizes import MAX_DIM, same
from pyonednn.execution import primitive
from pyonednn.execution.dispatch import Implementation, Plan
from pyonednn.execution.schedule import ScheduleBuilder
from pyonednn.execution.tensor_checks import check_desc, output_desc
from pyonednn.planning import elementwise
from pyonednn.planning.attributes import output_epilogue
from pyonednn.planning.epilogue import Activate, Combine, Epilogue, Step
from pyonednn.planning.reducing import reduce
from pyonednn.planning.rows import Terms, inverse_root
from pyonednn.planning.view import View
from pyonednn.primitives.pointwise.pipeline import Source, transform
from pyonednn.primitives.rows.problem import NormalizationProblem, affine_desc, dequantized
from pyonednn.values.attributes import PrimitiveAttr
from pyonednn.values.engine import Engine
from pyonednn.values.memory import MemoryDesc
from pyonednn.values.rows import checked_epsilon, checked_groups


@dataclass(frozen=True)
class GroupNormalizationProblem(NormalizationProblem):
    groups: int

    def run_reference(self, attr: PrimitiveAttr, **arguments: Any) -> Any:
        return reference.group_normalization(
            groups=self.groups, epsilon=self.epsilon, dtype=self.dst.dtype, attr=attr, **arguments
        )


def _group_means(
    s: ScheduleBuilder, problem: GroupNormalizationProblem, terms: Terms, *steps: Step
) -> View:
    """On src's axes: for each channel, what `steps` make of the mean of its group's terms."""
    batch, channels, *image = dims = problem.src.dims
    axes = [axis for axis, dim in enumerate(image, 2) if not same(dim, 1)]
    means = View.scratch(s, "channel_means", "f32", (batch, channels, *[1] * len(image)))
    if same(channels, problem.groups):
        reduce(s, dims, axes, "sum", terms, Epilogue(means, steps), is_mean=True)
        return means
    reduce(s, dims, axes, "sum", terms, Epilogue(means), is_mean=True)
    grouped = (batch * problem.groups, channels // problem.groups)
    members = View.dense(means.address, "f32", grouped)
    shared = View.scratch(s, "group_means", "f32", (grouped[0], 1))
    reduce(s, grouped, [1], "sum", Terms(members), Epilogue(shared, steps), is_mean=True)
    elementwise.copy(s, grouped, shared, members)
    return means


def init_conf(problem: GroupNormalizationProblem, attr: PrimitiveAttr, engine: Engine) -> Plan:
    s, src = ScheduleBuilder(engine), problem.src
    if not any(same(dim, 0) for dim in src.dims):
        terms = dequantized(s, attr, src)
        terms = terms.then(Combine("sub", _group_means(s, problem, terms)))
        squares = terms.then(Activate("square"))
        factor = _group_means(s, problem, squares, *inverse_root(problem.epsilon))
        steps = (*terms.steps, Combine("mul", factor), *problem.affine(s, axis=1))
        epilogue = output_epilogue(s, attr, problem.dst).after(*steps)
        transform(s, src.dims, Source(terms.view), epilogue)
    return Plan(problem.reference_descs(), s.finish())


IMPLEMENTATIONS = (Implementation("group_normalization", init_conf),)


@public
class GroupNormalizationForward(primitive.Primitive):
    """`(x - mean) / sqrt(variance + epsilon) * scale + shift` over each image's groups of channels.

    x is src dequantized, and the result goes through the post-ops and is quantized. dst may be src.
    The bits are the same on every ISA and in every layout.
    """

    class PrimitiveDesc(primitive.PrimitiveDesc):
        """src is (N, C, ...), `scale` and `shift` are (C,), and `dst` may be just a data type.

        With C `groups` it is an instance normalization. src and dst take scales and zero points
        with any mask.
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
            groups: int,
            epsilon: float = 1e-5,
            attr: PrimitiveAttr | None = None,
            engine: Engine | None = None,
        ) -> None:
            attr, src = primitive.checked_attr(attr), check_desc("src", src, any_is="abx")
            groups = checked_groups(groups, src.dims)
            if math.prod(src.dims[2:]) > MAX_DIM:
                raise invalid("src's dims", src.dims, "fewer than 2**31 elements in a channel")
            problem = GroupNormalizationProblem(
                src,
                output_desc("dst", dst, src.dims, like=src),
                affine_desc("scale", scale, src.dims[1], "the channels of src"),
                affine_desc("shift", shift, src.dims[1], "the channels of src"),
                checked_epsilon(epsilon),
                groups,
            )
            problem.check("a group normalization", attr)
            super().__init__(problem, IMPLEMENTATIONS, attr, engine)
