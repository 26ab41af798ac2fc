"""A matmul's problem descriptor, such as `12x128x64:12x64x128n"name"`."""

import math
import re
from dataclasses import dataclass
from typing import Any, ClassVar

from pyonednn.base.errors import invalid

_DIMS = "[0-9]{1,10}(?:x[0-9]{1,10})+"
_DESCRIPTOR = re.compile(f"({_DIMS}):({_DIMS})(?::({_DIMS}))?_?(?:n(.*))?", re.DOTALL)


@dataclass(frozen=True)
class MatmulShape:
    """It answers as a convolution's `Shape` does."""

    src_dims: tuple[int, ...]
    weights_dims: tuple[int, ...]
    dst_dims: tuple[int, ...]
    name: str = ""
    driver: ClassVar[str] = "--matmul"

    @staticmethod
    def parse(text: str) -> "MatmulShape":
        def refuse(expected: str) -> Exception:
            return invalid("descriptor", text, expected)

        found = _DESCRIPTOR.fullmatch(text)
        if found is None:
            raise refuse("the dims of src and of the weights, such as 8x64:64x32")
        src, weights, *given = (tuple(map(int, t.split("x"))) for t in found.groups()[:3] if t)
        if len(src) != len(weights) or src[-1] != weights[-2]:
            raise refuse("...xMxK:...xKxN, with one rank and one K")
        batch = list(zip(src[:-2], weights[:-2], strict=True))
        if any(a != b and 1 not in (a, b) for a, b in batch):
            raise refuse("batch dims that are equal, or 1")
        dst = (*(b if a == 1 else a for a, b in batch), src[-2], weights[-1])
        if given not in ([], [dst]):
            raise refuse(f"{_spell(dst)} as dst's dims, or none")
        return MatmulShape(src, weights, dst, found[4] or "")

    @property
    def geometry(self) -> dict[str, Any]:
        return {}

    @property
    def reduction(self) -> int:
        return max(self.src_dims[-1], 1)

    @property
    def operations(self) -> int:
        return 2 * math.prod(self.dst_dims) * self.src_dims[-1]

    def bias_dims(self, mask: int) -> tuple[int, ...]:
        return tuple([dim if mask >> axis & 1 else 1 for axis, dim in enumerate(self.dst_dims)])

    def channel_masks(self, tensor: str) -> dict[str, int]:
        """What the policies that name channels mean for a tensor's scales and zero points."""
        last = 1 << len(self.dst_dims) - 1
        return {"per_oc": last, "per_ocic": last | last >> 1}

    def __str__(self) -> str:
        name = f"_n{self.name}" if self.name else ""
        return f"{_spell(self.src_dims)}:{_spell(self.weights_dims)}{name}"

    def as_benchdnn_prints(self) -> str:
        return str(self)


def _spell(dims: tuple[int, ...]) -> str:
    return "x".join(map(str, dims))
