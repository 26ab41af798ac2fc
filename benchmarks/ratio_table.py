"""The usual table: for each suite, oneDNN's total time over ours."""

import itertools
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from benchmarks.peak import peak_gops
from benchmarks.race import Entry, Result, race
from benchmarks.table import Cells, Options, Peer, VoidMeasurement, markdown, thread_count
from benchmarks.worker import Worker
from benchmarks.workload import Workload

# Each workload, with how often the network runs it.
Suite = Mapping[Workload, int]


@dataclass(frozen=True)
class Row:
    title: str
    suite: Suite
    threads: Sequence[int] = (1, 2)
    # The row is left out on a machine that lacks this ISA.
    isa: str | None = None
    # Rows that name a column make a grid of ratios, with one line for each title.
    column: str = ""


class Raced(NamedTuple):
    workload: Workload
    repeats: int
    ours: Result
    peer: Result


class Measurement(NamedTuple):
    row: Row
    threads: int
    isa: str
    names: tuple[str, str]
    layers: list[Raced]
    our_peak: float
    peer_peak: float

    @property
    def seconds(self) -> tuple[float, float]:
        """Ours and the peer's, with each layer counted as often as the network runs it."""
        return (
            sum(layer.ours.seconds * layer.repeats for layer in self.layers),
            sum(layer.peer.seconds * layer.repeats for layer in self.layers),
        )

    @property
    def ratio(self) -> str:
        ours, peer = self.seconds
        return f"{peer / ours:.2f}"

    @property
    def title(self) -> str:
        raced, whole = len(self.layers), len(self.row.suite)
        return self.row.title if raced == whole else f"{self.row.title} ({raced} of {whole} layers)"


@dataclass(frozen=True)
class RatioTable:
    peers = (Peer.onednn,)

    title: str
    rows: Sequence[Row]
    # Puts a second oneDNN in our place.
    peer_against_itself: bool = False

    def blocks(self, options: Options) -> Iterator[str]:
        measurements = []
        for row in self.rows:
            title = f"{row.title}, {row.column}" if row.column else row.title
            suite = {w: n for w, n in row.suite.items() if options.selects(title, w.name)}
            for threads in options.thread_counts(row.threads) if suite else ():
                measured = self._measure(row, suite, threads, options)
                if measured is None:
                    continue
                measurements.append(measured)
                heading = f"{title}; {measured.isa}; {thread_count(threads)}"
                if options.layers:
                    yield f"{heading}\n\n{_layer_table(measured)}"
                elif sys.stderr.isatty():
                    print(f"measured {heading}", file=sys.stderr)
        if measurements:
            yield _caption(measurements)
        is_grid = any(row.column for row in self.rows)
        yield markdown(_grid(measurements) if is_grid else _lines(measurements))

    def _measure(
        self, row: Row, suite: Suite, threads: int, options: Options
    ) -> Measurement | None:
        stand_in = options.peer if self.peer_against_itself else None
        with Worker(threads, row.isa or options.max_isa, stand_in) as ours:
            if row.isa not in (None, ours.isa):
                return None
            with Worker(threads, ours.isa, options.peer) as peer:
                if peer.isa != ours.isa:
                    raise VoidMeasurement(
                        f"ours runs {ours.isa}, the peer {peer.isa}: use --max-isa"
                    )
                layers = []
                peaks = [0.0, 0.0]
                for workload, seconds in _share_time(suite, options.seconds).items():
                    entries = Entry(ours, workload), Entry(peer, workload)
                    results = race(entries, seconds, options)
                    layers.append(Raced(workload, suite[workload], *results))
                    if kind := workload.arithmetic:
                        for side, exact in enumerate((not self.peer_against_itself, False)):
                            sample = peak_gops(ours.isa, kind, threads, exact=exact)
                            peaks[side] = max(peaks[side], sample)
        return Measurement(row, threads, ours.isa, (ours.name, peer.name), layers, *peaks)


def _share_time(suite: Suite, seconds: float) -> dict[Workload, float]:
    """Splits half the time evenly, and half by each layer's weight in the suite's ratio."""
    total = sum(workload.work * repeats for workload, repeats in suite.items())
    return {
        workload: seconds * (1 / len(suite) + workload.work * repeats / total) / 2
        for workload, repeats in suite.items()
    }


def _rate(workload: Workload, rate: float, peak: float = 0) -> str:
    text = f"{rate:.{1 if rate < 100 else 0}f} {'GOPS' if workload.arithmetic else 'GB/s'}"
    return f"{text} ({rate / peak:.0%})" if peak else text


def _differing(results: Sequence[Result]) -> str:
    share = sum(result.differing for result in results) / sum(result.outputs for result in results)
    return f"{100 * share:.3g}%" if share else ""


def _caption(measurements: Sequence[Measurement]) -> str:
    first = measurements[0]
    ours, peer = first.names
    isas = ", ".join(dict.fromkeys(measured.isa for measured in measurements))
    counts = " / ".join(map(thread_count, dict.fromkeys(m.threads for m in measurements)))
    rates = "" if first.row.column else f" Rates are for {thread_count(first.threads)}."
    return f"A ratio is the time of {peer} over that of {ours}, at {isas}, on {counts}.{rates}"


def _by_row(measurements: Sequence[Measurement]) -> list[list[Measurement]]:
    """Each row's measurements, one for each count of threads."""
    return [list(group) for _, group in itertools.groupby(measurements, lambda m: m.row)]


def _ratios(group: Sequence[Measurement]) -> str:
    return " / ".join(measured.ratio for measured in group)


def _grid(measurements: Sequence[Measurement]) -> list[Cells]:
    lines: dict[str, Cells] = {}
    for group in _by_row(measurements):
        title = group[0].title
        lines.setdefault(title, {"Suite": title})[group[0].row.column] = _ratios(group)
    return list(lines.values())


def _lines(measurements: Sequence[Measurement]) -> list[Cells]:
    lines: list[Cells] = []
    for group in _by_row(measurements):
        first, layers = group[0], group[0].layers
        giga = 1e-9 * sum(layer.workload.work * layer.repeats for layer in layers)
        ours, peer = first.seconds
        lines += [
            {
                "Suite": first.title,
                "Ours": _rate(layers[0].workload, giga / ours, first.our_peak),
                "Peer": _rate(layers[0].workload, giga / peer, first.peer_peak),
                "Ratio": _ratios(group),
                "Ours off": _differing([layer.ours for layer in layers]),
                "Peer off": _differing([layer.peer for layer in layers]),
            }
        ]
    return lines


def _layer_table(measured: Measurement) -> str:
    total, _ = measured.seconds
    return markdown(
        [
            {
                "Layer": workload.name,
                "Runs": repeats,
                "Our time": f"{ours.seconds * 1e6:.1f} us",
                "Share": f"{ours.seconds * repeats / total:.0%}",
                "Ours": _rate(workload, 1e-9 * workload.work / ours.seconds),
                "Peer": _rate(workload, 1e-9 * workload.work / peer.seconds),
                "Ratio": f"{peer.seconds / ours.seconds:.2f}",
                "Our kernel": ours.implementation,
                "Peer's kernel": peer.implementation,
                "Peer off": _differing([peer]),
            }
            for workload, repeats, ours, peer in measured.layers
        ]
    )
