"""One problem as benchdnn states it: a descriptor, and a value for each option."""

import functools
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

from pyonednn.base.errors import Unimplemented, invalid
from pyonednn.base.parsing import parse_int
from pyonednn.base.sizes import MAX_DIM
from pyonednn.benchdnn import attributes
from pyonednn.benchdnn.attributes import Entry, QuantizationOption
from pyonednn.benchdnn.layouts import Layout, layout_of, parse_layout, spell_layout
from pyonednn.benchdnn.matrices import MatmulShape
from pyonednn.benchdnn.shape import Shape, turned
from pyonednn.values.attributes import PrimitiveAttr, RoundMode, ScratchpadMode
from pyonednn.values.data_types import DataType
from pyonednn.values.geometry import resolve_axes, resolve_transposed_axes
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
CONVOLUTIONS = ("--conv", "--deconv")
DRIVERS = (*CONVOLUTIONS, "--matmul")
_GEOMETRY = ("strides", "dilates", "padding_l", "padding_r")


@dataclass(frozen=True)
class Case:
    """The defaults are benchdnn's."""

    shape: Shape | MatmulShape
    direction: str = "FWD_B"
    types: tuple[DataType, ...] = (DataType.f32,) * 3
    bias_type: DataType | None = None
    src_layout: Layout = "any"
    weights_layout: Layout = "any"
    dst_layout: Layout = "any"
    # Those of src, weights and dst. Where there are any, they take the tag's place.
    strides: tuple[Layout, ...] = ("", "", "")
    algorithm: str = "direct"
    scales: tuple[QuantizationOption, ...] = ()
    zero_points: tuple[QuantizationOption, ...] = ()
    post_ops: tuple[Entry, ...] = ()
    round_mode: RoundMode = RoundMode.nearest
    scratchpad_mode: ScratchpadMode = ScratchpadMode.library
    bias_mask: int = 2

    @staticmethod
    def of(descs: Mapping[str, MemoryDesc], keywords: Mapping[str, Any], driver: str) -> "Case":
        """A convolution's or a deconvolution's, from its tensors and constructor's keywords."""
        direction = "FWD_I" if "dst" in descs else "BWD_D" if "diff_src" in descs else "BWD_W"
        names = DIRECTIONS[direction]
        src, weights, dst = (descs[names[role]] for role in (0, 1, 3))
        bias, attr = descs.get(names[2]), keywords.get("attr") or PrimitiveAttr()
        geometry = {key: keywords[key] for key in _GEOMETRY if key in keywords}
        sizes, kernel, algorithm = src.dims[2:], weights.dims[2 - src.ndim :], "direct"
        if driver == "--deconv":
            axes = tuple(map(turned, resolve_transposed_axes(sizes, kernel, **geometry)))
        else:
            axes = resolve_axes(sizes, kernel, **geometry)
            algorithm = keywords.get("algorithm", "auto") if direction == "FWD_I" else algorithm
        groups = weights.dims[0] if weights.ndim > src.ndim else None
        return Case(
            Shape(groups, src.dims[0], src.dims[1], dst.dims[1], axes, driver=driver),
            "BWD_WB" if "diff_bias" in descs else direction,
            (src.dtype, weights.dtype, dst.dtype),
            None if bias is None else bias.dtype,
            layout_of(src),
            layout_of(keywords.get("weights", weights)),  # As asked for, which may be "any".
            layout_of(dst),
            Case.strides,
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
        if shape.driver != "--conv" and not self.is_forward:
            raise Unimplemented("a deconvolution has no backward direction")
        if max(*shape.src_dims, *shape.weights_dims, *shape.dst_dims) > MAX_DIM:
            raise Unimplemented(f"no dim may be over {MAX_DIM}")
        tags = self.src_layout, self.weights_layout, self.dst_layout
        layouts = [strides or tag for strides, tag in zip(self.strides, tags, strict=True)]
        keywords = shape.geometry | {
            src: MemoryDesc(shape.src_dims, self.types[0], layouts[0]),
            weights: MemoryDesc(shape.weights_dims, self.types[1], layouts[1]),
            dst: MemoryDesc(shape.dst_dims, self.types[2], layouts[2]),
            "attr": PrimitiveAttr(
                self._masks(self.scales),
                self._masks(self.zero_points),
                attributes.post_ops_for(self.post_ops, shape.dst_dims),
                self.round_mode,
                self.scratchpad_mode,
            ),
        }
        implies_bias = self.direction.endswith("B") and shape.driver != "--matmul"
        if implies_bias or (self.bias_type and self.direction != "BWD_D"):
            dims = shape.bias_dims(self.bias_mask)
            keywords[bias] = MemoryDesc(dims, self.bias_type or DataType.f32)
        if self.is_forward and shape.driver == "--conv":
            keywords["algorithm"] = _ALGORITHMS[self.algorithm]
        elif self.algorithm not in ("direct", "auto"):
            where = "a deconvolution" if self.is_forward else "a backward direction"
            raise Unimplemented(f"there is no {self.algorithm} in {where}")
        return keywords

    def _masks(self, entries: tuple[QuantizationOption, ...]) -> dict[str, int]:
        def mask(entry: QuantizationOption) -> int:
            dims = self.shape.weights_dims if entry.tensor == "weights" else self.shape.dst_dims
            return entry.mask(len(dims), self.shape.channel_masks(entry.tensor))

        return {entry.tensor: mask(entry) for entry in entries}

    def options(self) -> list[str]:
        """Those that differ from their defaults, of which the driver is one."""
        defaults = {field.name: field.default for field in fields(self)}
        driver = [] if self.shape.driver == "--conv" else [self.shape.driver]
        return driver + [
            f"{name}={option.spell(value)}"
            for name, option in OPTIONS.items()
            if option.spell and (value := getattr(self, option.field)) != defaults[option.field]
        ]

    def __str__(self) -> str:
        return " ".join((*self.options(), str(self.shape)))


class Option(NamedTuple):
    """How one of a `Case`'s fields is read and written."""

    field: str
    parse: Callable[[str], object]
    # None for an option that is only read, since another one writes its field.
    spell: Callable[[Any], str] | None = str
    drivers: tuple[str, ...] = DRIVERS


def _parse_direction(text: str) -> str:
    if text.upper() not in DIRECTIONS:
        raise invalid("direction", text, f"one of {', '.join(DIRECTIONS)}")
    return text.upper()


def _parse_types(text: str) -> tuple[DataType, ...]:
    types = tuple(map(attributes.parse_type, text.split(":")))
    if len(types) not in (1, 3):
        raise invalid("types", text, "one for all tensors, or SRC:WEI:DST")
    return types * (3 // len(types))


def _parse_bias_type(text: str) -> DataType | None:
    return None if text == "undef" else attributes.parse_type(text)


def _parse_bias_mask(text: str) -> int:
    return parse_int("mask", attributes.parse_number(int, "mask", text), 0, MAX_DIM)


def _parse_strides(text: str) -> tuple[Layout, ...]:
    layouts = tuple(map(parse_layout, text.split(":")))
    if len(layouts) != 3 or any(layout and isinstance(layout, str) for layout in layouts):
        raise invalid("strides", text, "SRC:WEI:DST, each empty or such as 192x1x24x3")
    return layouts


def _parse_store_rounding(text: str) -> RoundMode:
    """benchdnn's own option for rounding, whose environment rounds to nearest."""
    modes = {entry.partition(":")[2] for entry in text.split("+")}
    if not modes <= {"environment", "stochastic"}:
        raise invalid("rounding", text, "ARG:environment or ARG:stochastic")
    if "stochastic" in modes:
        raise Unimplemented("there is no stochastic rounding")
    return RoundMode.nearest


def _parse_algorithm(text: str) -> str:
    name = re.sub("^(de)?convolution_", "", text.lower()).replace("winograd", "wino")
    if name not in _ALGORITHMS:
        raise invalid("algorithm", text, f"one of {', '.join(_ALGORITHMS)}")
    return name


def _joined(spell: Callable[[Any], str], joiner: str = "+") -> Callable[[Any], str]:
    return lambda entries: joiner.join(map(spell, entries))


_parse_scales = functools.partial(attributes.parse_quantization, float)
_parse_zero_points = functools.partial(attributes.parse_quantization, int)

OPTIONS = {
    "--dir": Option("direction", _parse_direction, drivers=CONVOLUTIONS),
    "--dt": Option("types", _parse_types, ":".join),
    "--bia-dt": Option("bias_type", _parse_bias_type),
    "--bia_dt": Option("bias_type", _parse_bias_type, None),
    "--bia_mask": Option("bias_mask", _parse_bias_mask, drivers=("--matmul",)),
    "--stag": Option("src_layout", parse_layout, spell_layout),
    "--wtag": Option("weights_layout", parse_layout, spell_layout),
    "--dtag": Option("dst_layout", parse_layout, spell_layout),
    "--strides": Option("strides", _parse_strides, _joined(spell_layout, ":")),
    "--alg": Option("algorithm", _parse_algorithm, drivers=CONVOLUTIONS),
    "--attr-scales": Option("scales", _parse_scales, _joined(str)),
    "--attr-zero-points": Option("zero_points", _parse_zero_points, _joined(str)),
    "--attr-post-ops": Option(
        "post_ops", attributes.parse_post_ops, _joined(attributes.spell_post_op)
    ),
    "--attr-round-mode": Option("round_mode", RoundMode),
    "--attr-rounding-mode": Option("round_mode", _parse_store_rounding, None),
    "--attr-scratchpad": Option("scratchpad_mode", ScratchpadMode),
}
