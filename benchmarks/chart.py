"""Draws docs/speed.svg from the tables in docs/performance.md: `python -m benchmarks.chart`."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple


class Bar(NamedTuple):
    model: str
    peer: str
    ratio: float


DOCS = Path(__file__).parent.parent / "docs"
# By their columns in a table of models.
PEERS = {"ORT": ("ONNX Runtime", "#e69f00"), "OpenVINO": ("OpenVINO", "#009e73")}
WIDTH, LEFT, TOP, BAR, UNIT = 820, 200, 62, 13, 120


def rows(page: str) -> Iterator[dict[str, str]]:
    for table in re.findall(r"(?:^\|.*\n)+", page, re.MULTILINE):
        header, _, *body = (
            [cell.strip() for cell in line.strip("|").split("|")] for line in table.splitlines()
        )
        yield from (dict(zip(header, cells, strict=True)) for cells in body)


def bars(page: str) -> Iterator[Bar]:
    """For each quantized model, from the first table that has its times."""
    models: dict[str, dict[str, str]] = {}
    for line in rows(page):
        if line.get("Ours") and line.get("Kind") in ("static", "dynamic"):
            models.setdefault(line["Model"], line)
    for model, line in models.items():
        times = {n: float(line[n].removesuffix(" ms")) for n in ("Ours", *PEERS) if line.get(n)}
        yield from (
            Bar(model, peer, times[peer] / times["Ours"]) for peer in PEERS if peer in times
        )


def draw(page: str) -> str:
    shapes = []
    y, previous = TOP, None
    for model, peer, ratio in bars(page):
        if model != previous:
            y, previous = y + BAR // 2, model
            shapes.append(
                f'<text x="{LEFT - 8}" y="{y + BAR + 4}" text-anchor="end">{model}</text>'
            )
        length, (name, colour) = round(ratio * UNIT), PEERS[peer]
        shapes += [
            f'<rect x="{LEFT}" y="{y}" width="{length}" height="{BAR - 1}" fill="{colour}"/>',
            f'<text x="{LEFT + max(length, UNIT) + 6}" y="{y + BAR - 3}" font-size="11">'
            f"{ratio:.1f} {name}</text>",
        ]
        y += BAR
    level = LEFT + UNIT
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y + 36}" '
        'font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        '<text x="16" y="26" font-size="15" font-weight="bold">'
        "How many times as fast as each peer pyonednn runs a model</text>",
        '<text x="16" y="46">int8, one thread</text>',
        *shapes,
        f'<path d="M{level} {TOP}V{y + 6}" stroke="black" stroke-dasharray="3"/>',
        f'<text x="{level}" y="{y + 22}" text-anchor="middle">equal speed</text>',
        "</svg>",
    ]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    (DOCS / "speed.svg").write_text(draw((DOCS / "performance.md").read_text()))
