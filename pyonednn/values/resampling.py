"""What a resampling is told: its algorithm and its sizes."""

from collections.abc import Sequence
from typing import Self

from pyonednn.base.errors import invalid
from pyonednn.base.exporting import public
from pyonednn.base.parsing import Choice, parse_choice
from pyonednn.base.sizes import Size


@public
class ResamplingAlgorithm(Choice):
    """`nearest` takes the input that an output's centre lies in, and `linear` blends two."""

    nearest = "nearest"
    linear = "linear"

    @classmethod
    def of(cls, given: object) -> Self:
        return parse_choice("algorithm", given, cls)

    @classmethod
    def _respell(cls, text: str) -> str:
        return text.removeprefix("resampling_")


def check_resampled_dims(src: Sequence[Size], dst: Sequence[Size]) -> None:
    if not 3 <= len(src) <= 5:
        raise invalid("src's dims", src, "(N, C) and one to three sizes")
    if len(dst) != len(src) or dst[:2] != src[:2]:
        raise invalid("dst's dims", dst, f"the rank, N and C of src {src}")
    if all(dst) and not all(src):
        raise invalid("src's dims", src, f"an element to fill dst {dst} with")
