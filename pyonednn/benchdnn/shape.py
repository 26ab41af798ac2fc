"""A convolution's or deconvolution's descriptor, such as `mb1ic64ih56oc64oh56kh3ph1n"name"`."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from pyonednn.base.errors import InvalidArguments, invalid
from pyonednn.base.integers import truncating_div
from pyonednn.values.geometry import Axis, geometry_keywords, transposed_geometry_keywords

USUAL_BATCH = 2

_ENTRY = re.compile(r"(g|mb|ic|oc|[iokspd][dhw])([0-9]{1,10})_?")
_KEYS = "g, mb, ic, oc, or one of i, o, k, s, p, d before an axis d, h or w"


@dataclass(frozen=True)
class Shape:
    """Channels are totals over all groups. With any `groups`, even 1, weights have that dim."""

    groups: int | None
    batch: int
    inputs: int
    outputs: int
    axes: tuple[Axis, ...]
    """From src to dst, as the descriptor has them, in a deconvolution too."""
    name: str = ""
    driver: str = "--conv"

    @staticmethod
    def parse(text: str, driver: str = "--conv") -> "Shape":
        try:
            return _parse(text, driver)
        except InvalidArguments as error:
            raise InvalidArguments(f"descriptor {text[:200]!r}: {error}") from None

    @property
    def src_dims(self) -> tuple[int, ...]:
        return (self.batch, self.inputs, *(axis.input for axis in self.axes))

    @property
    def weights_dims(self) -> tuple[int, ...]:
        groups = self.groups or 1
        dims = (self.outputs // groups, self.inputs // groups, *(a.kernel for a in self.axes))
        return (groups, *dims) if self.groups else dims

    @property
    def dst_dims(self) -> tuple[int, ...]:
        return (self.batch, self.outputs, *(axis.output for axis in self.axes))

    @property
    def geometry(self) -> dict[str, Any]:
        """As a primitive descriptor takes it."""
        if self.driver == "--deconv":
            return transposed_geometry_keywords(list(map(turned, self.axes)))
        return geometry_keywords(self.axes)

    @property
    def operations(self) -> int:
        """Two for each multiply-add of a direct algorithm, with the taps in the padding."""
        sizes = self.src_dims[2:] if self.driver == "--deconv" else self.dst_dims[2:]
        return 2 * self.batch * math.prod(sizes) * math.prod(self.weights_dims)

    @property
    def reduction(self) -> int:
        """The terms of a typical sum."""
        phases = math.prod(axis.stride for axis in self.axes) if self.driver == "--deconv" else 1
        return max(math.prod(self.weights_dims) // (self.outputs * phases), 1)

    def bias_dims(self, mask: int) -> tuple[int, ...]:
        return (self.outputs,)

    def channel_masks(self, tensor: str) -> dict[str, int]:
        """What the policies that name channels mean for a tensor's scales and zero points."""
        return {"per_oc": 3 if self.groups else 1} if tensor == "weights" else {}

    def __str__(self) -> str:
        letters = "dhw"[-len(self.axes) :]
        axes = self.axes[:1] if len(set(self.axes)) == 1 else self.axes
        parts = [f"g{self.groups}" if self.groups else ""]
        parts[0] += f"mb{self.batch}_ic{self.inputs}oc{self.outputs}"
        for x, a in zip(letters, axes, strict=False):
            stride = f"s{x}{a.stride}" if a.stride > 1 else ""
            gaps = f"d{x}{a.dilation - 1}" if a.dilation > 1 else ""
            parts += [f"i{x}{a.input}o{x}{a.output}k{x}{a.kernel}{stride}{gaps}p{x}{a.pad_left}"]
        return "_".join(parts) + (f"n{self.name}" if self.name else "")

    def as_benchdnn_prints(self) -> str:
        """The spelling that patterns for `--match` are written against: key by key, not by axis."""
        axes = dict(zip("dhw"[-len(self.axes) :], self.axes, strict=True))
        if len(set(self.axes)) == 1:
            axes = dict([next(iter(axes.items()))])

        def each(key: str, value: Callable[[Axis], int], usual: int | None = None) -> str:
            if all(value(axis) == usual for axis in self.axes):
                return ""
            return "".join(f"{key}{x}{value(axis)}" for x, axis in axes.items())

        parts = (
            f"g{self.groups}" if self.groups else "",
            f"mb{self.batch}" if self.batch != USUAL_BATCH else "",
            f"ic{self.inputs}" + each("i", lambda axis: axis.input),
            f"oc{self.outputs}" + each("o", lambda axis: axis.output),
            each("k", lambda axis: axis.kernel),
            each("s", lambda axis: axis.stride, usual=1),
            each("p", lambda axis: axis.pad_left),
            each("d", lambda axis: axis.dilation - 1, usual=0),
            f"n{self.name}" if self.name else "",
        )
        return "".join(parts)


def turned(axis: Axis) -> Axis:
    """A deconvolution's as that of the convolution that it transposes, or back."""
    return replace(axis, input=axis.output, output=axis.input)


def _parse(text: str, driver: str) -> Shape:
    values: dict[str, int] = {}
    position = 0
    while entry := _ENTRY.match(text, position):
        values[entry[1]], position = int(entry[2]), entry.end()
    rest = text[position:]
    if rest and not rest.startswith("n"):
        raise invalid(f"at character {position + 1}", rest, f"a key and its number; keys: {_KEYS}")

    groups = values.get("g")
    if groups == 0:
        raise invalid("g", groups, "at least 1")
    for key in ("ic", "oc"):
        if not values.get(key):
            raise InvalidArguments(f"{key} is missing or 0")
        if values[key] % (groups or 1):
            raise invalid(key, values[key], f"a multiple of g, {groups}")

    axes = {x: axis for x in "dhw" if (axis := _axis(values, x, driver == "--deconv"))}
    match "".join(axes):
        case "w" | "hw" | "dhw":
            spatial = tuple(axes.values())
        case "h":
            spatial = (axes["h"],) * 2
        case "d":
            spatial = (axes["d"],) * 3
        case given:
            raise invalid("its axes", given, "w, h, h and w, d, or all three")
    batch = values.get("mb", USUAL_BATCH)
    return Shape(groups, batch, values["ic"], values["oc"], spatial, rest[1:], driver)


def _axis(values: dict[str, int], x: str, transposed: bool) -> Axis | None:
    size, output, kernel, gaps, left = (values.get(key + x, 0) for key in "iokdp")
    stride = values.get(f"s{x}", 1)
    if stride == 1 and not any((size, output, kernel, gaps, left)):
        return None
    if not size or not kernel:
        raise InvalidArguments(f"axis {x} needs both i{x} and k{x}")
    if not stride:
        raise invalid(f"s{x}", stride, "at least 1")
    extent = (kernel - 1) * (gaps + 1) + 1
    if not output:
        output = truncating_div(size - extent + 2 * left, stride) + 1
        if transposed:
            output = (size - 1) * stride + extent - 2 * left
        if output < 1:
            raise InvalidArguments(f"on axis {x}, a window of {extent} leaves no output")
    elif f"p{x}" not in values:
        few, many = (size, output) if transposed else (output, size)
        left = truncating_div((few - 1) * stride + extent - many, 2)
    return Axis(size, output, kernel, stride, gaps + 1, left)
