"""The usual table: for each suite, oneDNN's total time over ours, against a target."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from benchmarks.peak import peak_gops
from benchmarks.race import Entry, Result, race
from benchmarks.table import Cells, Options, VoidMeasurement, markdown, thread_count
from benchmarks.target import MISSED, Target
from benchmarks.worker import Worker
from benchmarks.workload import Workload

# Each workload, with how often the network runs it.
Suite = Mapping[Workload, int]


@dataclass(frozen=True)
class Row:
    title: str
    suite: Suite
    target: Target = field(default_factory=Target)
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


@dataclass(frozen=True)
class RatioTable:
    title: str
    rows: Sequence[Row]
    # Puts a second oneDNN in our place.
    peer_against_itself: bool = False

    def blocks(self, options: Options) -> Iterator[str]:
        measurements = []
        for row in self.rows:
            suite = {w: n for w, n in row.suite.items() if options.selects(row.title, w.name)}
            for threads in options.thread_counts(row.threads) if suite else ():
                measured = self._measure(row, suite, threads, options)
                if measured is None:
                    continue
                measurements.append(measured)
                heading = f"{row.title}; {measured.isa}; {thread_count(threads)}"
                if options.layers:
                    yield f"{heading}\n\n{_layer_table(measured, options)}"
                elif sys.stderr.isatty():
                    print(f"measured {heading}", file=sys.stderr)
        if measurements:
            ours, peer = measurements[0].names
            isas = ", ".join(dict.fromkeys(measured.isa for measured in measurements))
            yield f"The ratio is the time of {peer} (the peer) over that of {ours}, at {isas}."
        yield markdown(self._summary(measurements, options))

    def _summary(self, measurements: Sequence[Measurement], options: Options) -> list[Cells]:
        lines = [_summarize(measured, options) for measured in measurements]
        if not any(row.column for row in self.rows):
            return lines
        grid: dict[object, Cells] = {}
        for measured, line in zip(measurements, lines, strict=True):
            cell = f"{line['Ratio']} {MISSED}" if MISSED in str(line["Target"]) else line["Ratio"]
            heading = f"{measured.row.column}, {thread_count(measured.threads)}"
            grid.setdefault(line["Suite"], {"Suite": line["Suite"]})[heading] = cell
        return list(grid.values())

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


def _differing(results: Sequence[Result], options: Options) -> str:
    if not options.check:
        return "unchecked"
    share = sum(result.differing for result in results) / sum(result.outputs for result in results)
    return f"{100 * share:.3g}%" if share else "0"


def _summarize(measured: Measurement, options: Options) -> Cells:
    row, layers = measured.row, measured.layers
    giga = 1e-9 * sum(layer.workload.work * layer.repeats for layer in layers)
    ours, peer = measured.seconds
    whole = len(layers) == len(row.suite)
    return {
        "Suite": row.title if whole else f"{row.title} ({len(layers)} of {len(row.suite)} layers)",
        "Threads": measured.threads,
        "Ours": _rate(layers[0].workload, giga / ours, measured.our_peak),
        "Peer": _rate(layers[0].workload, giga / peer, measured.peer_peak),
        "Ratio": f"{peer / ours:.2f}",
        "Target": row.target.judge(measured.isa, peer / ours) if whole else "",
        "Our outputs off": _differing([layer.ours for layer in layers], options),
        "Peer's off": _differing([layer.peer for layer in layers], options),
    }


def _layer_table(measured: Measurement, options: Options) -> str:
    total, _ = measured.seconds
    return markdown(
        [
            {
                "Layer": workload.name,
                "Runs": repeats,
                "Our time": f"{ours.seconds * 1e6:.0f} us",
                "Share": f"{ours.seconds * repeats / total:.0%}",
                "Ours": _rate(workload, 1e-9 * workload.work / ours.seconds),
                "Peer": _rate(workload, 1e-9 * workload.work / peer.seconds),
                "Ratio": f"{peer.seconds / ours.seconds:.2f}",
                "Our kernel": ours.implementation,
                "Peer's kernel": peer.implementation,
                "Peer's off": _differing([peer], options),
            }
            for workload, repeats, ours, peer in measured.layers
        ]
    )
