"""Output sizes, and the rules on strides, dilation and padding."""

import pytest

from pyonednn import InvalidArguments
from pyonednn.values.geometry import Axis, resolve_axes


def test_axes():
    first, second = resolve_axes((224, 9), (7, 3), strides=[2, 1], dilates=(0, 1), padding_l=3)
    assert (first, second) == (Axis(224, 112, 7, 2, 1, 3), Axis(9, 11, 3, 1, 2, 3))
    assert (first.pad_right, second.extent) == (2, 5)


def test_the_division_truncates():
    assert resolve_axes((2,), 3, strides=2)[0].output == 1


def test_right_padding_may_drop_input():
    assert resolve_axes((56,), 1, strides=2, padding_r=-1)[0].output == 28
    assert resolve_axes((56,), 1, strides=2, padding_r=-2, pooling=True)[0].output == 27


@pytest.mark.parametrize(
    ("geometry", "message"),
    [
        ({"strides": 0}, "strides"),
        ({"strides": (1, 1)}, "one for each of the 1 spatial axes"),
        ({"dilates": -1}, "dilates"),
        ({"padding_l": -1}, "padding_l"),
        ({"strides": 2, "padding_r": -2}, "padding_r.*at least -1"),
        ({"dilates": 3}, "no output"),
        ({"padding_l": 2**30}, "limit"),
        ({"input_dims": (0,), "padding_l": 2}, "empty input"),
    ],
)
def test_refusals(geometry, message):
    with pytest.raises(InvalidArguments, match=message):
        resolve_axes(**{"input_dims": (8,), "kernel": 3} | geometry)
