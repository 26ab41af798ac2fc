"""A checked matrix multiplication."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from pyonednn import reference
from pyonednn.base.errors import invalid
from pyonednn.base.sizes import Size, same
from pyonednn.execution.arguments import Argument, Tensor, attr_arguments
from pyonednn.execution.tensor_checks import (
    MAX_REDUCTION,
    broadcast_dim,
    check_desc,
    check_factor_types,
    check_zero_points,
    output_desc,
)
from pyonednn.values.attributes import PrimitiveAttr
from pyonednn.values.memory import MemoryDesc


@dataclass(frozen=True)
class MatmulProblem:
    """Only the weights' layout may still be "any"."""

    src: MemoryDesc
    weights: MemoryDesc
    bias: MemoryDesc | None
    dst: MemoryDesc

    @staticmethod
    def of(
        src: MemoryDesc,
        weights: MemoryDesc,
        bias: MemoryDesc | None,
        dst: object,
        attr: PrimitiveAttr,
    ) -> "MatmulProblem":
        src = check_desc("src", src, any_is="abx")
        weights = check_desc("weights", weights, packed=True)
        dims = _product_dims(src.dims, weights.dims)
        check_factor_types(src.dtype, weights.dtype)
        if bias is not None:
            bias = check_desc("bias", bias, any_is="abx")
            pairs = zip(bias.dims, dims, strict=True)
            if bias.ndim != len(dims) or not all(same(a, 1) or a == b for a, b in pairs):
                raise invalid("bias's dims", bias.dims, f"{dims}, or 1 in place of any of them")
        problem = MatmulProblem(src, weights, bias, output_desc("dst", dst, dims, like=src))
        problem._check_attr(attr)
        return problem

    def _check_attr(self, attr: PrimitiveAttr) -> None:
        masks = range(1 << self.dst.ndim)
        rows, columns = len(masks) // 4, len(masks) // 2
        without_depth = [mask for mask in masks if not mask & columns]
        attr.check_masks(
            "a matmul",
            scales={
                "src": without_depth,
                "weights": [mask for mask in masks if not mask & rows],
                "dst": masks,
            },
            zero_points={"src": (*without_depth, columns), "weights": (0, columns), "dst": masks},
            hints={"weights": f"one value for each column is mask {columns} here"},
        )
        check_zero_points(attr, self.descs(self.weights))
        attr.post_ops.check(self.dst, int8=self.src.dtype.is_integer)

    def descs(self, weights: MemoryDesc) -> dict[str, MemoryDesc]:
        """Its tensors, with the weights in the layout that a plan chose."""
        bias = {} if self.bias is None else {"bias": self.bias}
        return {"src": self.src, "weights": weights, **bias, "dst": self.dst}

    def arguments(self, descs: Mapping[str, MemoryDesc], attr: PrimitiveAttr) -> Iterator[Argument]:
        yield from (Tensor(name, desc) for name, desc in descs.items() if name != "dst")
        yield Tensor("dst", self.dst, output=True, accumulates=attr.post_ops.has_sum)
        yield from attr_arguments(attr, descs)

    def reference_descs(self) -> Mapping[str, MemoryDesc]:
        return self.descs(check_desc("weights", self.weights, any_is="abx"))

    def run_reference(self, attr: PrimitiveAttr, **arguments: Any) -> Any:
        return reference.matmul(dtype=self.dst.dtype, attr=attr, **arguments)


def _product_dims(src: tuple[Size, ...], weights: tuple[Size, ...]) -> tuple[Size, ...]:
    if len(src) < 2 or src[-1] > MAX_REDUCTION:
        raise invalid("src's dims", src, "(..., M, K), with K at most 2**21")
    *batch, rows, depth = src
    if len(weights) != len(src) or weights[-2] != depth:
        raise invalid("weights' dims", weights, f"(..., {depth}, N), at the rank of src {src}")
    dims = [dim for dim in map(broadcast_dim, batch, weights) if dim is not None]
    if len(dims) < len(batch):
        raise invalid(
            "weights' dims", weights, f"batch dims that broadcast with those of src {src}"
        )
    return (*dims, rows, weights[-1])
