"""Draws docs/speed.svg from the tables in docs/performance.md: `python -m benchmarks.chart`."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple


class Peer(NamedTuple):
    name: str
    colour: str


class Bar(NamedTuple):
    work: str
    peer: Peer
    ratio: float


DOCS = Path(__file__).parent.parent / "docs"
SUITES = {
    "ResNet-50, auto, batch 1": "ResNet-50's layers",
    "VGG-16, auto": "VGG-16's layers",
    "MobileNetV2 depthwise": "MobileNetV2's depthwise layers",
}
NETWORKS_CORNER = "On 1 thread"
# By their lines in the table of networks.
RUNTIMES = {
    "ORT": Peer("ONNX Runtime", "#e69f00"),
    "ORT exact": Peer("ONNX Runtime, exact", "#d55e00"),
    "OpenVINO": Peer("OpenVINO", "#009e73"),
    "PyTorch": Peer("PyTorch", "#cc79a7"),
    "PyTorch onednn": Peer("PyTorch, onednn engine", "#882255"),
}
ONEDNN = Peer("oneDNN", "#0072b2")
WIDTH, LEFT, TOP, LINE, UNIT = 820, 240, 56, 20, 105


def rows(page: str) -> Iterator[dict[str, str]]:
    for table in re.findall(r"(?:^\|.*\n)+", page, re.MULTILINE):
        header, _, *body = (
            [cell.strip() for cell in line.strip("|").split("|")] for line in table.splitlines()
        )
        yield from (dict(zip(header, cells, strict=True)) for cells in body)


def bars(page: str) -> Iterator[Bar]:
    """Those of one thread: a suite's first ratio, and the brackets of the table of networks."""
    lines = list(rows(page))
    runtimes = {line.pop(NETWORKS_CORNER): line for line in lines if NETWORKS_CORNER in line}
    for network in runtimes.get("Ours", ()):
        for name, peer in RUNTIMES.items():
            ratio = runtimes[name][network].partition("(")[2].removesuffix(")")
            yield Bar(f"{network}, whole", peer, float(ratio))
    for line in lines:
        if line.get("Suite") in SUITES:
            yield Bar(SUITES[line["Suite"]], ONEDNN, float(line["Ratio"].split()[0]))


def draw(page: str) -> str:
    shapes = []
    y, previous = TOP, None
    for work, (peer, colour), ratio in bars(page):
        if work != previous:
            y, previous = y + LINE // 2, work
            shapes.append(f'<text x="{LEFT - 8}" y="{y + 13}" text-anchor="end">{work}</text>')
        length = round(ratio * UNIT)
        shapes += [
            f'<rect x="{LEFT}" y="{y}" width="{length}" height="17" fill="{colour}"/>',
            f'<text x="{LEFT + max(length, UNIT) + 6}" y="{y + 13}">{ratio:.2f} {peer}</text>',
        ]
        y += LINE
    level = LEFT + UNIT
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y + 36}" '
        'font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        '<text x="16" y="26" font-size="15" font-weight="bold">'
        "The peer's time over pyonednn's: longer is better for pyonednn</text>",
        '<text x="16" y="46">int8, batch 1, one thread</text>',
        *shapes,
        f'<path d="M{level} {TOP}V{y + 6}" stroke="black" stroke-dasharray="3"/>',
        f'<text x="{level}" y="{y + 22}" text-anchor="middle">equal speed</text>',
        "</svg>",
    ]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    (DOCS / "speed.svg").write_text(draw((DOCS / "performance.md").read_text()))
