"""What softmax, normalizations and reductions are told: algorithms, axes and epsilon."""

from collections.abc import Sequence
from typing import Self

from pyonednn.base.errors import invalid
from pyonednn.base.exporting import public
from pyonednn.base.parsing import Choice, parse_choice, parse_f32, parse_int
from pyonednn.base.sizes import MAX_DIM, Size, same
from pyonednn.values.data_types import DataType


class _Algorithm(Choice):
    @classmethod
    def of(cls, given: object) -> Self:
        return parse_choice("algorithm", given, cls)


@public
class SoftmaxAlgorithm(_Algorithm):
    """`log` gives the softmax's logarithm, also where the softmax itself underflows."""

    softmax = "softmax"
    log = "log"

    @classmethod
    def _respell(cls, text: str) -> str:
        return {"softmax_accurate": "softmax", "softmax_log": "log"}.get(text, text)


@public
class ReductionAlgorithm(_Algorithm):
    """`max` and `min` ignore NaN. `norm_l1` sums magnitudes, and `norm_l2` is Euclid's."""

    sum = "sum"
    mean = "mean"
    max = "max"
    min = "min"
    mul = "mul"
    norm_l1 = "norm_l1"
    norm_l2 = "norm_l2"

    @classmethod
    def _respell(cls, text: str) -> str:
        return text.removeprefix("reduction_")

    @property
    def is_norm(self) -> bool:
        """Whether it sums magnitudes or squares."""
        return self.startswith("norm")

    def _sums_exactly(self, dtype: DataType) -> bool:
        return dtype.is_integer and (self in ("sum", "mean") or (self.is_norm and dtype.size == 1))


def checked_axis(axis: object, rank: int) -> int:
    """A negative one counts from the end."""
    return parse_int("axis", axis, -rank, rank - 1) % rank


def checked_epsilon(epsilon: object) -> float:
    if (value := parse_f32("epsilon", epsilon)) < 0:
        raise invalid("epsilon", epsilon, "0 or more")
    return value


def checked_groups(groups: object, dims: Sequence[Size]) -> int:
    if len(dims) < 2:
        raise invalid("src's dims", dims, "(N, C) and any further dims")
    if dims[1] % (count := parse_int("groups", groups, 1, MAX_DIM)):
        raise invalid("groups", groups, f"a divisor of src's {dims[1]} channels")
    return count


def reduced_axes(src: Sequence[Size], dst: Sequence[Size]) -> tuple[int, ...]:
    """Those on which dst has a 1, and src does not."""
    if len(src) != len(dst) or not all(same(b, 1) or a == b for a, b in zip(src, dst, strict=True)):
        raise invalid("dst's dims", dst, f"{src}, with 1 in place of each dim to be reduced")
    return tuple([axis for axis, dim in enumerate(dst) if same(dim, 1) and not same(src[axis], 1)])
