"""A checked attention."""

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
    check_zero_points,
    output_desc,
)
from pyonednn.values.attention import checked_causal, checked_scale
from pyonednn.values.attributes import PrimitiveAttr
from pyonednn.values.memory import MemoryDesc


@dataclass(frozen=True)
class AttentionProblem:
    """No layout is "any"."""

    query: MemoryDesc
    key: MemoryDesc
    value: MemoryDesc
    mask: MemoryDesc | None
    dst: MemoryDesc
    scale: float
    causal: bool

    @staticmethod
    def of(
        inputs: Mapping[str, object],
        dst: object,
        scale: float | None,
        causal: bool,
        attr: PrimitiveAttr,
    ) -> "AttentionProblem":
        query, key, value = (check_desc(name, inputs[name], any_is="abx") for name in FACTORS)
        *batch, rows, _ = dims = _result_dims(query.dims, key.dims, value.dims)
        mask = None if inputs["mask"] is None else check_desc("mask", inputs["mask"], any_is="abx")
        if mask is not None:
            _check_mask(mask, (*batch, rows, key.dims[-2]))
        like = MemoryDesc(dims, query.dtype) if query.strides is None else query
        problem = AttentionProblem(
            *(query, key, value, mask, output_desc("dst", dst, dims, like)),
            scale=checked_scale(scale, query.dims[-1]),
            causal=checked_causal(causal),
        )
        masks = dict.fromkeys((*FACTORS, "dst"), range(1 << len(dims)))
        attr.check_masks("attention", scales=masks, zero_points=masks)
        check_zero_points(attr, problem.reference_descs())
        attr.post_ops.check(problem.dst)
        return problem

    def arguments(self, descs: Mapping[str, MemoryDesc], attr: PrimitiveAttr) -> Iterator[Argument]:
        yield from (Tensor(name, desc) for name, desc in descs.items() if name != "dst")
        yield Tensor("dst", self.dst, output=True, accumulates=attr.post_ops.has_sum)
        yield from attr_arguments(attr, descs)

    def reference_descs(self) -> Mapping[str, MemoryDesc]:
        mask = {} if self.mask is None else {"mask": self.mask}
        return {"query": self.query, "key": self.key, "value": self.value, **mask, "dst": self.dst}

    def run_reference(self, attr: PrimitiveAttr, **arguments: Any) -> Any:
        options: dict[str, Any] = {"scale": self.scale, "causal": self.causal}
        return reference.attention(dtype=self.dst.dtype, attr=attr, **options, **arguments)


FACTORS = ("query", "key", "value")


def _result_dims(
    query: tuple[Size, ...], key: tuple[Size, ...], value: tuple[Size, ...]
) -> tuple[Size, ...]:
    if len(query) < 2 or not 1 <= query[-1] <= MAX_REDUCTION:
        raise invalid("query's dims", query, "(..., L, D), with D from 1 to 2**21")
    if len(key) != len(query) or key[-1] != query[-1] or key[-2] > MAX_REDUCTION:
        expected = f"(..., S, {query[-1]}), at the rank of query {query}, with S at most 2**21"
        raise invalid("key's dims", key, expected)
    if len(value) != len(query) or value[-2] != key[-2]:
        raise invalid("value's dims", value, f"(..., {key[-2]}, E), at the rank of query {query}")
    batch = query[:-2]
    for name, dims in (("key", key), ("value", value)):
        batch = tuple([dim for dim in map(broadcast_dim, batch, dims) if dim is not None])
        if len(batch) < len(query) - 2:
            raise invalid(f"{name}'s dims", dims, "batch dims that broadcast with the others'")
    return (*batch, query[-2], value[-1])


def _check_mask(mask: MemoryDesc, scores: tuple[Size, ...]) -> None:
    pairs = zip(mask.dims, scores, strict=True)
    if mask.ndim != len(scores) or not all(same(a, 1) or a == b for a, b in pairs):
        raise invalid("mask's dims", mask.dims, f"{scores}, or 1 in place of any of them")
    if mask.dtype.is_integer:
        raise invalid("mask's type", str(mask.dtype), "a float, since it is added to the scores")
