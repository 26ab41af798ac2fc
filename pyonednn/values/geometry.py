"""How a window slides over the spatial axes, for convolution and pooling."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from pyonednn.base.errors import InvalidArguments, invalid
from pyonednn.base.integers import truncating_div
from pyonednn.base.parsing import is_sequence, parse_size, parse_sizes
from pyonednn.base.sizes import MAX_DIM, Size, maximum, may_exceed, same

PerAxis = Size | Sequence[Size]
Geometry = tuple[PerAxis, PerAxis, PerAxis, PerAxis | None]
"""As a caller gave them: the strides, the dilates and both paddings."""


@dataclass(frozen=True, slots=True)
class Axis:
    """Tap k of output y reads input `y * stride - pad_left + k * dilation`."""

    input: Size
    output: Size
    kernel: Size
    stride: int
    dilation: int  # the distance between taps: oneDNN's value plus 1
    pad_left: Size

    @staticmethod
    def pointwise(extent: Size) -> "Axis":
        return Axis(extent, extent, 1, 1, 1, 0)

    @property
    def is_pointwise(self) -> bool:
        """Whether each output reads the input of its own index, and no other."""
        is_still = same(self.kernel, 1) and self.stride == 1 and same(self.pad_left, 0)
        return is_still and same(self.input, self.output)

    @property
    def is_padded(self) -> bool:
        """Whether a window may reach outside the input."""
        return may_exceed(self.pad_left, 0) or may_exceed(self.pad_right, 0)

    @property
    def extent(self) -> Size:
        """The inputs from a window's first tap to its last."""
        return (self.kernel - 1) * self.dilation + 1

    @property
    def pad_right(self) -> Size:
        """How far the last window reaches past the input; negative if it stops short."""
        return (self.output - 1) * self.stride + self.extent - self.pad_left - self.input


def per_axis(name: str, value: Any, count: int, low: int) -> tuple[Size, ...]:
    """`count` integers of at least `low`, given as one for all axes or as one for each."""
    if not is_sequence(value):
        return (parse_size(name, value, low, MAX_DIM),) * count
    if len(value) != count:
        raise invalid(name, value, f"an integer, or one for each of the {count} spatial axes")
    return parse_sizes(name, value, low, MAX_DIM)


def _checked(
    input_dims: Sequence[Size], kernel: PerAxis, geometry: Geometry
) -> Iterator[tuple[Size, ...]]:
    """For each axis: its input, taps, stride and gaps, and both paddings."""
    count, (strides, dilates, padding_l, padding_r) = len(input_dims), geometry
    lefts = per_axis("padding_l", padding_l, count, 0)
    return zip(
        input_dims,
        per_axis("kernel", kernel, count, 1),
        per_axis("strides", strides, count, 1),
        per_axis("dilates", dilates, count, 0),
        lefts,
        lefts if padding_r is None else per_axis("padding_r", padding_r, count, -MAX_DIM),
        strict=True,
    )


def resolve_axes(
    input_dims: Sequence[Size],
    kernel: PerAxis,
    strides: PerAxis = 1,
    dilates: PerAxis = 0,
    padding_l: PerAxis = 0,
    padding_r: PerAxis | None = None,
    *,
    pooling: bool = False,
) -> tuple[Axis, ...]:
    """Checks a geometry against the spatial dims of the input, and finds those of the output.

    Negative right padding drops input: less than a stride of it, or a whole one in `pooling`.
    """
    axes: list[Axis] = []
    for size, taps, stride, gap, left, right in _checked(
        input_dims, kernel, (strides, dilates, padding_l, padding_r)
    ):
        least = -stride if pooling else 1 - stride
        if right < least:
            raise invalid("padding_r", padding_r, f"at least {least} where the stride is {stride}")
        extent = (taps - 1) * (gap + 1) + 1
        padded = left + size + right
        room = padded - extent
        # oneDNN's division truncates, so a window that overhangs by less than a stride counts.
        output = truncating_div(room, stride) + 1
        problem = None
        if maximum(padded, extent) > MAX_DIM:
            problem = "is past the limit: both must stay below 2**31"
        elif size == 0 and output != 0:
            problem = f"gives {output} outputs from an empty input, expected 0"
        elif size > 0 and output < 1:
            problem = "leaves no output"
        if problem:
            raise InvalidArguments(
                f"spatial axis {len(axes)}: a window of {extent} (kernel {taps}, dilates {gap}) "
                f"on an input of {padded} ({size}, padding_l {left}, padding_r {right}) {problem}"
            )
        axes.append(Axis(size, output, taps, stride, gap + 1, left))
    return tuple(axes)


def resolve_transposed_axes(
    input_dims: Sequence[Size],
    kernel: PerAxis,
    strides: PerAxis = 1,
    dilates: PerAxis = 0,
    padding_l: PerAxis = 0,
    padding_r: PerAxis | None = None,
) -> tuple[Axis, ...]:
    """For a deconvolution: the axes of the convolution that it transposes.

    Their outputs are `input_dims`, and their inputs are the deconvolution's result.
    """
    axes: list[Axis] = []
    for size, taps, stride, gap, left, right in _checked(
        input_dims, kernel, (strides, dilates, padding_l, padding_r)
    ):
        extent = (taps - 1) * (gap + 1) + 1
        reach = (size - 1) * stride + extent
        output = reach - left - right
        problem = None
        if maximum(maximum(reach, extent), left + output) > MAX_DIM:
            problem = "is past the limit: with its padding, the output must stay below 2**31"
        elif size == 0 and output != 0:
            problem = f"gives {output} outputs from an empty input, expected 0"
        elif size > 0 and output < 1:
            problem = "leaves no output"
        if problem:
            raise InvalidArguments(
                f"spatial axis {len(axes)}: a window of {extent} (kernel {taps}, dilates {gap}) "
                f"for each of {size} inputs, at a stride of {stride} and less padding_l {left} "
                f"and padding_r {right}, {problem}"
            )
        axes.append(Axis(output, size, taps, stride, gap + 1, left))
    return tuple(axes)


def transposed_geometry_keywords(axes: Sequence[Axis]) -> dict[str, Any]:
    """The keywords from which `resolve_transposed_axes` finds these axes again."""
    return geometry_keywords(axes) | {"padding_r": tuple(axis.pad_right for axis in axes)}


def geometry_keywords(axes: Sequence[Axis]) -> dict[str, Any]:
    """The keywords from which `resolve_axes` finds these axes again."""
    return {
        "strides": tuple(axis.stride for axis in axes),
        "dilates": tuple(axis.dilation - 1 for axis in axes),
        "padding_l": tuple(axis.pad_left for axis in axes),
        # Padding drops less than a stride. Rounding the output down drops the rest.
        "padding_r": tuple(maximum(axis.pad_right, 1 - axis.stride) for axis in axes),
    }
