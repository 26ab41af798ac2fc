"""The command line: `python -m benchmarks [TABLE...]`."""

import argparse
import importlib
import os
import pkgutil
import sys
from pathlib import Path

import pyonednn as dnn
from benchmarks import machine, tables
from benchmarks.table import Options, Table, VoidMeasurement

QUICK = "--threads 1 --seconds 1 --rounds 3 --no-check --requests 40"


def find_tables() -> dict[str, Table]:
    names = (module.name for module in pkgutil.iter_modules(tables.__path__))
    return {name: importlib.import_module(f"{tables.__name__}.{name}").TABLE for name in names}


def parse_arguments(known: dict[str, Table]) -> tuple[list[str], Options]:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description="Races pyonednn against its peers and prints Markdown tables.",
        epilog="tables:\n" + "\n".join(f"  {name:14}{t.title}" for name, t in known.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("tables", nargs="*", metavar="TABLE", help="default: all of them")
    add("--quick", action="store_true", help=f"a rough look, with the defaults {QUICK}")
    add("--layers", action="store_true", help="also print each layer")
    add("--threads", type=int, nargs="+", metavar="N", help="default: as the table says")
    add(
        "--max-isa",
        choices=list(map(str, dnn.Isa)),
        metavar="ISA",
        help="cap the rows that have no cap",
    )
    add(
        "--match",
        action="append",
        default=[],
        metavar="TEXT",
        help="keep the layers whose row title and name hold TEXT; repeat it to narrow further",
    )
    add("--seconds", type=float, default=4, help="time spent timing each row (default: 4)")
    add("--rounds", type=int, default=5, help="fewest turns for each layer and side (default: 5)")
    add("--no-check", dest="check", action="store_false", help="do not run the reference")
    add(
        "--peer",
        type=Path,
        default=os.environ.get("ONEDNN_PREFIX", "build/peer"),
        metavar="DIR",
        help="where lib/libdnnl.so is (default: $ONEDNN_PREFIX, else build/peer)",
    )
    add(
        "--models",
        type=Path,
        metavar="DIR",
        help="for `shapes`, `transformers` and `vision`: each .onnx file in this folder",
    )
    add("--requests", type=int, default=200, metavar="N", help="they send N (default: 200)")
    add("--list-peers", action="store_true", help="only name the make targets that the tables need")
    if parser.parse_args().quick:
        parser.set_defaults(**vars(parser.parse_args(QUICK.split())))
    arguments = vars(parser.parse_args())
    del arguments["quick"]
    names = arguments.pop("tables") or list(known)
    only_lists_peers = arguments.pop("list_peers")
    options = Options(**arguments)
    if unknown := [name for name in names if name not in known]:
        parser.error(f"no table {unknown[0]!r}; choose from {', '.join(known)}")
    if not all(1 <= threads <= len(machine.CORES) for threads in options.threads or ()):
        parser.error(f"--threads must be from 1 to {len(machine.CORES)}, the cores at hand")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if options.requests < 2:
        parser.error("--requests must be at least 2")
    if only_lists_peers:
        print(*sorted({peer for name in names for peer in known[name].peers}))
        parser.exit()
    return names, options


def main() -> None:
    known = find_tables()
    names, options = parse_arguments(known)
    print(machine.describe(), end="\n\n")
    if not options.check:
        print("Outputs are not checked.", end="\n\n")
    for name in names:
        print(f"### {known[name].title} (`{name}`)", end="\n\n")
        try:
            for block in known[name].blocks(options):
                print(block, end="\n\n", flush=True)
        except (VoidMeasurement, FileNotFoundError) as error:
            sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
