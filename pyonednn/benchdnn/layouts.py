"""The values of `--stag`, `--wtag` and `--dtag`: a tag, or strides such as `192x1x24x3`."""

import re

from pyonednn.values.memory import MemoryDesc

Layout = str | tuple[int, ...]

_STRIDES = re.compile(r"[0-9]{1,15}(x[0-9]{1,15})+")


def parse_layout(text: str) -> Layout:
    """A tag can only be checked against a rank, so that is left to `MemoryDesc`."""
    return tuple(map(int, text.split("x"))) if _STRIDES.fullmatch(text) else text


def spell_layout(layout: Layout) -> str:
    return layout if isinstance(layout, str) else "x".join(map(str, layout))


def layout_of(desc: MemoryDesc) -> Layout:
    """A tag where there is one. Packed weights are what "any" leads to."""
    if not isinstance(desc.layout, tuple):
        return desc.layout if isinstance(desc.layout, str) else "any"
    dense = desc.like()
    return layout_of(dense) if dense == desc else desc.layout
