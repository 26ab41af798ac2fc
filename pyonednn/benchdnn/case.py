"""One convolution as benchdnn states it: a descriptor, and a value for each option."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

from pyonednn.base.errors import invalid
from pyonednn.benchdnn import attributes
from pyonednn.benchdnn.attributes import Entry, Quantization
from pyonednn.benchdnn.layouts import Layout, layout_of, parse_layout, spell_layout
from pyonednn.benchdnn.shape import Shape
from pyonednn.values.attributes import PrimitiveAttr, RoundMode, ScratchpadMode
from pyonednn.values.data_types import DataType
from pyonednn.values.geometry import resolve_axes
from pyonednn.values.memory import MemoryDesc

# What each direction calls the source, the weights, the bias and the destination.
_FORWARD = ("src", "weights", "bias", "dst")
_BACKWARD_WEIGHTS = ("src", "diff_weights", "diff_bias", "diff_dst")
DIRECTIONS = {
    "FWD_B": _FORWARD,
    "FWD_D": _FORWARD,
    "FWD_I": _FORWARD,
    "BWD_D": ("diff_src", "weights", "bias", "diff_dst"),
    "BWD_W": _BACKWARD_WEIGHTS,
    "BWD_WB": _BACKWARD_WEIGHTS,
}
_ALGORITHMS = {"direct": "direct", "wino": "winograd", "wino_8bit": "winograd_8bit", "auto": "auto"}
_GEOMETRY = ("strides", "dilates", "padding_l", "padding_r")


@dataclass(frozen=True)
class Case:
    """The defaults are benchdnn's."""

    shape: Shape
    direction: str = "FWD_B"
    types: tuple[DataType, ...] = (DataType.f32,) * 3
    bias_type: DataType | None = None
    src_layout: Layout = "any"
    weights_layout: Layout = "any"
    dst_layout: Layout = "any"
    algorithm: str = "direct"
    scales: tuple[Quantization, ...] = ()
    zero_points: tuple[Quantization, ...] = ()
    post_ops: tuple[Entry, ...] = ()
    round_mode: RoundMode = RoundMode.nearest
    scratchpad_mode: ScratchpadMode = ScratchpadMode.library

    @staticmethod
    def of(descs: Mapping[str, MemoryDesc], keywords: Mapping[str, Any]) -> "Case":
        """The case of a convolution's descriptor, from its tensors and constructor's keywords."""
        direction = "FWD_I" if "dst" in descs else "BWD_D" if "diff_src" in descs else "BWD_W"
        names = DIRECTIONS[direction]
        src, weights, dst = (descs[names[role]] for role in (0, 1, 3))
        bias, attr = descs.get(names[2]), keywords.get("attr") or PrimitiveAttr()
        geometry = {key: keywords[key] for key in _GEOMETRY if key in keywords}
        axes = resolve_axes(src.dims[2:], weights.dims[2 - src.ndim :], **geometry)
        groups = weights.dims[0] if weights.ndim > src.ndim else None
        algorithm = keywords.get("algorithm", "auto") if direction == "FWD_I" else "direct"
        return Case(
            Shape(groups, src.dims[0], src.dims[1], dst.dims[1], axes),
            "BWD_WB" if "diff_bias" in descs else direction,
            (src.dtype, weights.dtype, dst.dtype),
            None if bias is None else bias.dtype,
            layout_of(src),
            layout_of(keywords.get("weights", weights)),  # As asked for, which may be "any".
            layout_of(dst),
            _parse_algorithm(algorithm),
            attributes.quantization_of(attr.scales),
            attributes.quantization_of(attr.zero_points),
            attributes.entries_of(attr.post_ops),
            attr.round_mode,
            attr.scratchpad_mode,
        )

    @property
    def is_forward(self) -> bool:
        return self.direction.startswith("FWD")

    def keywords(self) -> dict[str, Any]:
        """What the direction's primitive descriptor is made with, but for the engine."""
        shape, (src, weights, bias, dst) = self.shape, DIRECTIONS[self.direction]
        rank, grouped = len(shape.src_dims), shape.groups is not None
        keywords = shape.geometry | {
            src: MemoryDesc(shape.src_dims, self.types[0], self.src_layout),
            weights: MemoryDesc(shape.weights_dims, self.types[1], self.weights_layout),
            dst: MemoryDesc(shape.dst_dims, self.types[2], self.dst_layout),
            "attr": PrimitiveAttr(
                {entry.tensor: entry.mask(rank, grouped) for entry in self.scales},
                {entry.tensor: entry.mask(rank, grouped) for entry in self.zero_points},
                attributes.post_ops_for(self.post_ops, shape.dst_dims),
                self.round_mode,
                self.scratchpad_mode,
            ),
        }
        if self.direction.endswith("B") or (self.bias_type and self.direction != "BWD_D"):
            keywords[bias] = MemoryDesc((shape.outputs,), self.bias_type or DataType.f32)
        if self.is_forward:
            keywords["algorithm"] = _ALGORITHMS[self.algorithm]
        elif self.algorithm not in ("direct", "auto"):
            raise invalid("--alg", self.algorithm, "direct or auto in a backward direction")
        return keywords

    def __str__(self) -> str:
        """The options that differ from their defaults, then the descriptor."""
        defaults = {field.name: field.default for field in fields(self)}
        options = [
            f"{name}={option.spell(value)}"
            for name, option in OPTIONS.items()
            if (value := getattr(self, option.field)) != defaults[option.field]
        ]
        return " ".join((*options, str(self.shape)))


class Option(NamedTuple):
    """How one of a `Case`'s fields is read and written."""

    field: str
    parse: Callable[[str], object]
    spell: Callable[[Any], str] = str


def _parse_direction(text: str) -> str:
    if text.upper() not in DIRECTIONS:
        raise invalid("direction", text, f"one of {', '.join(DIRECTIONS)}")
    return text.upper()


def _parse_types(text: str) -> tuple[DataType, ...]:
    types = tuple(DataType.of(name, "type") for name in text.split(":"))
    if len(types) not in (1, 3):
        raise invalid("types", text, "one for all tensors, or SRC:WEI:DST")
    return types * (3 // len(types))


def _parse_bias_type(text: str) -> DataType | None:
    return None if text == "undef" else DataType.of(text, "type")


def _parse_algorithm(text: str) -> str:
    name = text.lower().removeprefix("convolution_").replace("winograd", "wino")
    if name not in _ALGORITHMS:
        raise invalid("algorithm", text, f"one of {', '.join(_ALGORITHMS)}")
    return name


def _joined(spell: Callable[[Any], str]) -> Callable[[Any], str]:
    return lambda entries: "+".join(map(spell, entries))


_parse_scales = functools.partial(attributes.parse_quantization, float)
_parse_zero_points = functools.partial(attributes.parse_quantization, int)

OPTIONS = {
    "--dir": Option("direction", _parse_direction),
    "--dt": Option("types", _parse_types, ":".join),
    "--bia-dt": Option("bias_type", _parse_bias_type),
    "--stag": Option("src_layout", parse_layout, spell_layout),
    "--wtag": Option("weights_layout", parse_layout, spell_layout),
    "--dtag": Option("dst_layout", parse_layout, spell_layout),
    "--alg": Option("algorithm", _parse_algorithm),
    "--attr-scales": Option("scales", _parse_scales, _joined(str)),
    "--attr-zero-points": Option("zero_points", _parse_zero_points, _joined(str)),
    "--attr-post-ops": Option(
        "post_ops", attributes.parse_post_ops, _joined(attributes.spell_post_op)
    ),
    "--attr-round-mode": Option("round_mode", RoundMode),
    "--attr-scratchpad": Option("scratchpad_mode", ScratchpadMode),
}
