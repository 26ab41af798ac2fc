"""The `pyonednn` command. Each subcommand is a module with `add_arguments` and `execute`."""

import argparse
import io
import os
import signal
import sys
from collections.abc import Sequence

from pyonednn.base.errors import Error
from pyonednn.cli import bench, info, run
from pyonednn.cli.terminal import safe_lines
from pyonednn.values.engine import Engine

BAD_INPUT = 2

_COMMANDS = {"info": info, "bench": bench, "run": run}


def main(arguments: Sequence[str] | None = None) -> int:
    """Returns the exit status: 1 if a problem failed, 2 for input that cannot be used."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # The locale may lack a name's letters.
        sys.stdout.reconfigure(errors="backslashreplace")
    parser = _parser()
    options, rest = parser.parse_known_args(arguments)
    if options.command == "bench":
        options.problems = rest  # Order matters among benchdnn's options, so it reads them itself.
    elif options.command == "run" and not any(word.startswith("-") for word in rest):
        options.inputs = [*options.inputs, *rest]  # argparse leaves those that follow an option.
    elif rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    try:
        status: int = _COMMANDS[options.command].execute(
            options, Engine(options.max_isa, options.threads)
        )
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader has left, as `head` does. Python must not flush to it again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except (Error, OSError, MemoryError) as error:
        message = f"pyonednn {options.command}: error: {error}"
        print(*safe_lines(message), sep="\n", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return status


class _ShowVersion(argparse.Action):
    """argparse's own needs the version beforehand, and finding it would slow every command."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib import metadata

        try:
            print(parser.prog, metadata.version("pyonednn"))
        except metadata.PackageNotFoundError:
            parser.error("this copy is not installed, so it has no version")
        parser.exit()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="pyonednn", allow_abbrev=False)
    parser.add_argument("--version", action=_ShowVersion, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, module in _COMMANDS.items():
        command = commands.add_parser(
            name,
            help=module.SUMMARY,
            description=module.SUMMARY,
            allow_abbrev=False,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        module.add_arguments(command)
        add = command.add_argument
        add("--threads", type=int, metavar="N", help="default: the cores at hand")
        add("--max-isa", metavar="ISA", help="use no instruction set above this one")
        add("--json", action="store_true", help="print one JSON document instead of text")
    return parser
