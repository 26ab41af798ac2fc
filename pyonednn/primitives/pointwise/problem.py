"""What Reorder, EltwiseForward and Binary ask of their tensors and attributes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from pyonednn.execution.arguments import Argument, Tensor, attr_arguments
from pyonednn.execution.tensor_checks import check_zero_points
from pyonednn.values.attributes import PrimitiveAttr
from pyonednn.values.memory import MemoryDesc


@dataclass(frozen=True)
class PointwiseProblem:
    """A subclass adds its sources as fields. Each of them broadcasts to dst."""

    dst: MemoryDesc

    @property
    def sources(self) -> dict[str, MemoryDesc]:
        raise NotImplementedError

    def check(self, primitive: str, attr: PrimitiveAttr) -> None:
        """Every tensor takes scales and zero points, with any mask."""
        descs = self.reference_descs()
        masks = dict.fromkeys(descs, range(1 << self.dst.ndim))
        attr.check_masks(primitive, scales=masks, zero_points=masks)
        check_zero_points(attr, descs)
        attr.post_ops.check(self.dst)

    def arguments(self, descs: Mapping[str, MemoryDesc], attr: PrimitiveAttr) -> Iterator[Argument]:
        yield from (Tensor(name, desc) for name, desc in self.sources.items())
        in_place, accumulates = tuple(self.sources), attr.post_ops.has_sum
        yield Tensor("dst", self.dst, output=True, in_place=in_place, accumulates=accumulates)
        yield from attr_arguments(attr, descs)

    def reference_descs(self) -> Mapping[str, MemoryDesc]:
        return self.sources | {"dst": self.dst}
