"""What the command line asks of a table, and how a table is printed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Protocol

from benchmarks import machine

# One line of a table, by heading.
Cells = dict[str, object]


class VoidMeasurement(Exception):
    """The sides did not do the same work under the same terms, so their times mean nothing."""


class Peer(StrEnum):
    """What a table needs installed. Each has its target in the Makefile."""

    onednn = "peer-onednn"
    runtimes = "peer-runtimes"
    pytorch = "peer-pytorch"


@dataclass(frozen=True)
class Options:
    """The command line's options; `--help` explains them."""

    layers: bool
    threads: Sequence[int] | None
    max_isa: str | None
    match: Sequence[str]
    seconds: float
    rounds: int
    check: bool
    peer: Path
    models: Path | None
    requests: int

    def thread_counts(self, default: Sequence[int] = (1, 2)) -> Sequence[int]:
        return self.threads or [count for count in default if count <= len(machine.CORES)]

    def selects(self, row: str, layer: str) -> bool:
        return all(text.lower() in f"{row} {layer}".lower() for text in self.match)


class Table(Protocol):
    """A module in `benchmarks.tables` offers one of these as `TABLE`."""

    @property
    def title(self) -> str: ...

    @property
    def peers(self) -> Sequence[Peer]: ...

    def blocks(self, options: Options) -> Iterator[str]:
        """Measures, and yields paragraphs and tables of Markdown as they become known."""


def markdown(rows: Sequence[Cells]) -> str:
    """A table without its empty columns, padded so that it reads as plain text too."""
    if not rows:
        return "No row matches the options and this machine."
    headings = dict.fromkeys(heading for row in rows for heading in row)
    columns = [[heading, *(str(row.get(heading, "")) for row in rows)] for heading in headings]
    columns = [column for column in columns if any(column[1:])]
    widths = [max(map(len, column)) for column in columns]
    lines = list(zip(*columns, strict=True))
    lines.insert(1, tuple("-" * width for width in widths))
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def thread_count(threads: int) -> str:
    return "1 thread" if threads == 1 else f"{threads} threads"
