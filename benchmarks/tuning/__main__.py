"""`python -m benchmarks.tuning` prints this CPU's `Tuning`, beside the one in force."""

import argparse

import pyonednn as dnn
from benchmarks import machine
from benchmarks.tuning.costs import measure
from benchmarks.tuning.literal import literal
from benchmarks.tuning.stopwatch import Stopwatch


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.tuning", description=__doc__)
    parser.add_argument(
        "--seconds", type=float, default=0.5, help="for each timing, whose best run counts"
    )
    stopwatch = Stopwatch(parser.parse_args().seconds)
    cpu = dnn.Engine().cpu
    print(f"# {machine.describe()}", flush=True)
    print(literal(cpu.name, measure(stopwatch), cpu.tuning))


if __name__ == "__main__":
    main()
