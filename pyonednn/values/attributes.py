"""What a primitive does beyond its formula: quantization, post-ops, rounding and scratch."""

from collections.abc import Collection, Mapping
from types import MappingProxyType
from typing import Any

from pyonednn.base.errors import InvalidArguments, invalid
from pyonednn.base.exporting import public
from pyonednn.base.parsing import Choice, parse_choice, parse_int
from pyonednn.values.post_ops import MAX_MASK, PostOps
from pyonednn.values.value import Value

_NOTHING: Mapping[str, Any] = MappingProxyType({})


@public
class RoundMode(Choice):
    """How a value becomes an integer: to nearest with ties to even, or by floor."""

    nearest = "nearest"
    down = "down"


@public
class ScratchpadMode(Choice):
    """Who provides a call's temporary memory."""

    library = "library"
    user = "user"


@public
class PrimitiveAttr(Value):
    """A primitive's attributes.

    `scales` and `zero_points` map a tensor's name to a mask; the values come at execution. Mask 0
    is one value for the tensor, and bit d asks for one per index of logical dim d.
    """

    scales: Mapping[str, int]
    zero_points: Mapping[str, int]
    post_ops: PostOps
    round_mode: RoundMode
    scratchpad_mode: ScratchpadMode

    def __init__(
        self,
        scales: Mapping[str, int] | None = None,
        zero_points: Mapping[str, int] | None = None,
        post_ops: PostOps | None = None,
        round_mode: str = RoundMode.nearest,
        scratchpad_mode: str = ScratchpadMode.library,
    ) -> None:
        scales = _parse_masks("scales", scales)
        zero_points = _parse_masks("zero_points", zero_points)
        if post_ops is None:
            post_ops = PostOps()
        elif not isinstance(post_ops, PostOps):
            raise invalid("post_ops", post_ops, "a PostOps, such as PostOps().eltwise('relu')")
        round_mode = parse_choice("round_mode", round_mode, RoundMode)
        scratchpad_mode = parse_choice("scratchpad_mode", scratchpad_mode, ScratchpadMode)
        masks = frozenset(scales.items()), frozenset(zero_points.items())
        self._freeze(
            (masks, post_ops, round_mode, scratchpad_mode),
            scales=scales,
            zero_points=zero_points,
            post_ops=post_ops,
            round_mode=round_mode,
            scratchpad_mode=scratchpad_mode,
        )

    def check_masks(
        self,
        primitive: str,
        *,
        scales: Mapping[str, Collection[int]] = _NOTHING,
        zero_points: Mapping[str, Collection[int]] = _NOTHING,
        hints: Mapping[str, str] = _NOTHING,
    ) -> None:
        """Raises unless every mask is among those that `primitive` allows for its tensor.

        `hints` maps a tensor's name to advice that ends an error about it.
        """
        for kind, masks, allowed in (
            ("scales", self.scales, scales),
            ("zero_points", self.zero_points, zero_points),
        ):
            for name, mask in masks.items():
                if name not in allowed:
                    takes = f"{kind} only for {', '.join(allowed)}" if allowed else f"no {kind}"
                    problem = f"{primitive} takes {takes}"
                elif mask not in allowed[name]:
                    expected = " or ".join(map(str, allowed[name]))
                    problem = f"got mask {mask}, expected {expected} for {primitive}"
                else:
                    continue
                hint = f"; {hints[name]}" if hints.get(name) else ""
                raise InvalidArguments(f"attr.{kind}[{name!r}]: {problem}{hint}")

    def replace(self, **changes: Any) -> "PrimitiveAttr":
        """A copy with some of the constructor's arguments changed."""
        return PrimitiveAttr(**(self._arguments() | changes))

    def _arguments(self) -> dict[str, Any]:
        given = {
            "scales": dict(self.scales),
            "zero_points": dict(self.zero_points),
            "post_ops": self.post_ops,
            "round_mode": self.round_mode,
            "scratchpad_mode": self.scratchpad_mode,
        }
        defaults = (RoundMode.nearest, ScratchpadMode.library)
        return {name: value for name, value in given.items() if value and value not in defaults}


def _parse_masks(kind: str, masks: object) -> Mapping[str, int]:
    if masks is None:
        return _NOTHING
    if not isinstance(masks, Mapping) or not all(isinstance(name, str) for name in masks):
        raise invalid(kind, masks, "a dict from tensor names to masks, such as {'src': 0}")
    try:
        parsed = {
            str(name): parse_int(f"{kind}[{name!r}]", mask, 0, MAX_MASK)
            for name, mask in masks.items()
        }
    except InvalidArguments as error:
        raise InvalidArguments(f"{error}: this is a mask, and values go to execute()") from None
    return MappingProxyType(parsed)
