"""Requests of changing shapes, and the start of a model, beside ONNX Runtime on one thread."""

import contextlib
import functools
import statistics
from collections.abc import Callable, Iterator, Sequence
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

import pyonednn as dnn
from benchmarks import models
from benchmarks.models.inputs import Feed
from benchmarks.race import alternate
from benchmarks.runtimes import OnnxRuntime, Pyonednn, Runner, Runtime, require_agreement
from benchmarks.table import Cells, Options, Peer, markdown
from benchmarks.traffic import Traffic

SIDES: dict[str, Runtime] = {"Ours": Pyonednn(), "ORT": OnnxRuntime()}
# As shares of --requests.
UNSEEN_SHAPES, FIXED_SHAPES, MEMORY_REQUESTS = 0.2, 0.04, 10


@contextlib.contextmanager
def fresh_sides(model: Path, first: Feed) -> Iterator[list[Runner]]:
    with contextlib.ExitStack() as stack:
        yield [stack.enter_context(Runner(side, model, 1, first)) for side in SIDES.values()]


def share(options: Options, fraction: float) -> int:
    return max(2, round(fraction * options.requests))


def compared(ours: float, peer: float) -> Cells:
    times = {"Ours": f"{1e3 * ours:.1f} ms", "ORT": f"{1e3 * peer:.1f} ms"}
    return {**times, "Ratio": f"{peer / ours:.2f}"}


def requests(traffic: Traffic, options: Options) -> list[Cells]:
    first, *others = traffic.draw(options.requests)
    with fresh_sides(traffic.model, traffic.feed(first)) as runners:
        times = [[runner.loaded.first_run_seconds for runner in runners]]
        times += [[r.time_once(feed) for r in runners] for feed in map(traffic.feed, others)]
        if options.check:
            require_agreement(runners[0], runners[1], traffic.sample)
    half = len(times) // 2
    spans = {f"The last {half}": times[-half:], f"All {len(times)}": times}
    return [{"Requests": title} | compared(*np.mean(s, axis=0)) for title, s in spans.items()]


def extra_of_unseen(runner: Runner, usual: Feed, feed: Feed) -> float:
    """Both runs follow the same request, so that they find the caches alike."""
    _, unseen, _, seen = (runner.time_once(request) for request in (usual, feed, usual, feed))
    return unseen - seen


def against_fixed(
    traffic: Traffic, runners: Sequence[Runner], feed: Feed, options: Options
) -> tuple[list[float], list[bool]]:
    """For each side, its time over that with fixed dims, and whether the bits are the same."""
    with TemporaryDirectory() as scratch:
        traffic.save_fixed(feed, path := Path(scratch, "fixed.onnx"))
        with fresh_sides(path, feed) as fixed:
            ratios, agree = [], []
            for pair in zip(runners, fixed, strict=True):
                turns = [functools.partial(runner.take_turn, feed) for runner in pair]
                open_time, fixed_time = alternate(turns, 0, options.rounds)
                ratios.append(open_time / fixed_time)
                agree.append(len({runner.logits([feed]).tobytes() for runner in pair}) == 1)
            return ratios, agree


def unseen(traffic: Traffic, options: Options) -> list[Cells]:
    usual, *new = map(traffic.feed, traffic.distinct(1 + share(options, UNSEEN_SHAPES)))
    drawn = map(traffic.feed, traffic.draw(share(options, FIXED_SHAPES)))
    with fresh_sides(traffic.model, usual) as runners:
        extras = [[extra_of_unseen(runner, usual, feed) for runner in runners] for feed in new]
        races = [against_fixed(traffic, runners, feed, options) for feed in drawn]
    ratios, agree = map(np.array, zip(*races, strict=True))
    return [
        {
            "Side": name,
            "Extra time": f"{1e3 * np.median(extras, axis=0)[side]:.2f} ms",
            "Over fixed dims": f"{ratios[:, side].mean():.2f}",
            "At worst": f"{ratios[:, side].max():.2f}",
            "Same bits": "yes" if agree[:, side].all() else "no",
        }
        for side, name in enumerate(SIDES)
    ]


def start(traffic: Traffic, options: Options) -> list[Cells]:
    def seconds() -> list[float]:
        with fresh_sides(traffic.model, traffic.sample) as runners:
            return [runner.loaded.seconds for runner in runners]

    samples = zip(*(seconds() for _ in range(options.rounds)), strict=True)
    return [compared(*map(statistics.median, samples))]


def memory(traffic: Traffic, options: Options) -> list[Cells]:
    shapes = traffic.draw(share(options, MEMORY_REQUESTS))
    marks = {len(shapes) * tenths // 10 for tenths in (1, 2, 5, 10)}
    lines: list[Cells] = [{"Side": name} for name in SIDES]
    with fresh_sides(traffic.model, traffic.feed(shapes[0])) as runners:
        for done, feed in enumerate(map(traffic.feed, shapes), 1):
            for runner, line in zip(runners, lines, strict=True):
                runner.time_once(feed)
                if done in marks:
                    line[f"After {done}"] = f"{runner.resident_bytes() / 2**20:.0f} MiB"
    return lines


class Part(NamedTuple):
    """One of the tables. `--match` finds it by its function's name."""

    measure: Callable[[Traffic, Options], list[Cells]]
    caption: str
    needs_open_dims: bool = True


PARTS = (
    Part(requests, "The mean time of a request of a random shape, with any planning for it:"),
    Part(unseen, "What an unseen shape adds to a run, and the time over that with fixed dims:"),
    Part(start, "From the file to the first answer:", needs_open_dims=False),
    Part(memory, "The process's resident memory, by the number of requests of random shapes:"),
)


class ShapeTable:
    title = "Changing shapes, and starting"
    peers = (Peer.runtimes,)

    def blocks(self, options: Options) -> Iterator[str]:
        isa = dnn.Engine().required_isa
        if dnn.Engine(options.max_isa).isa != isa:
            yield "Left out, since ONNX Runtime's ISA cannot be capped."
            return
        found = models.find(options.models, models.DEPLOYED, models.deployed)
        yield (
            f"One thread, {isa}. A ratio is the time of ONNX Runtime {version('onnxruntime')} "
            "(ORT) over ours."
        )
        for measure, caption, needs_open_dims in PARTS:
            names = [name for name in found if options.selects(measure.__name__, name)]
            lines: list[Cells] = []
            for name in names:
                traffic = Traffic(found[name]())
                if needs_open_dims and not traffic.varies_beyond_batch:
                    continue
                try:
                    lines += [{"Model": name, **line} for line in measure(traffic, options)]
                except dnn.Error as error:
                    yield f"{name} is refused: {str(error).splitlines()[0]}"
            if lines:
                yield f"{caption}\n\n{markdown(lines)}"


TABLE = ShapeTable()
