"""Turns a command line and its batch files into cases. Options stick until they are changed."""

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from pyonednn.base.errors import InvalidArguments, invalid
from pyonednn.base.parsing import parse_int
from pyonednn.benchdnn.attributes import parse_number
from pyonednn.benchdnn.case import OPTIONS, Case
from pyonednn.benchdnn.shape import Shape
from pyonednn.values.memory import MAX_DIM

MAX_JOBS = 100_000
MAX_NESTING = 32

_WITH_VALUE = (*OPTIONS, "--mb", "--mode", "--batch")
_FLAGS = ("--reset", "--conv")


class Job(NamedTuple):
    case: Case
    check: bool
    time: bool


class _Token(NamedTuple):
    text: str
    # "FILE:LINE: " for the start of an error, or nothing on the command line.
    place: str = ""


def read_jobs(arguments: Iterable[str]) -> list[Job]:
    """Reads everything before anything runs, so that a slip in the last line shows at once."""
    reader = _Reader()
    reader.read(map(_Token, arguments), nesting=0)
    return reader.jobs


class _Reader:
    def __init__(self) -> None:
        self.jobs: list[Job] = []
        self._alternatives: dict[str, list[Any]] = {}
        self._batches = [0]
        self._mode = "P"
        self._directories = [Path()]

    def read(self, tokens: Iterator[_Token], nesting: int) -> None:
        for text, place in tokens:
            name, equals, value = text.partition("=")
            if name in _WITH_VALUE and not equals:
                value = next(tokens, _Token("--")).text
            try:
                if not text.startswith("-"):
                    self._add(Shape.parse(text))
                    continue
                if value.startswith("--"):
                    raise InvalidArguments(f"{name} lacks its value")
                if name != "--batch":
                    self._set(name, value)
                    continue
                if nesting == MAX_NESTING:
                    raise InvalidArguments(
                        f"{value} is nested {nesting} deep: does it read itself?"
                    )
                nested = self._open(value)
            except InvalidArguments as error:
                raise InvalidArguments(f"{place}{error}") from None
            self.read(nested, nesting + 1)

    def _set(self, name: str, value: str) -> None:
        if name not in (*_WITH_VALUE, *_FLAGS):
            known = " ".join((*_WITH_VALUE, *_FLAGS))
            raise InvalidArguments(f"the option {name[:100]} is not supported; these are: {known}")
        if name == "--reset":
            self._alternatives, self._batches = {}, [0]
        elif name == "--mode":
            if value.upper() not in ("C", "P", "CP", "PC", ""):
                raise invalid(name, value, "C for correctness, P for performance, or CP")
            self._mode = value.upper() or "P"
        elif name == "--mb":
            numbers = (parse_number(int, name, text or "0") for text in value.split(","))
            self._batches = [parse_int(name, number, 0, MAX_DIM) for number in numbers]
        elif name in OPTIONS:
            field, parse, _ = OPTIONS[name]
            try:
                values = [parse(t) if t else getattr(Case, field) for t in value.split(",")]
            except InvalidArguments as error:
                raise InvalidArguments(f"{name}: {error}") from None
            self._alternatives[field] = values

    def _add(self, shape: Shape) -> None:
        lists = [self._batches, *self._alternatives.values()]
        if len(self.jobs) + math.prod(map(len, lists)) > MAX_JOBS:
            raise InvalidArguments(f"this makes more than {MAX_JOBS} problems")
        for batch, *values in itertools.product(*lists):
            chosen: dict[str, Any] = dict(zip(self._alternatives, values, strict=True))
            case = Case(replace(shape, batch=batch or shape.batch), **chosen)
            self.jobs.append(Job(case, "C" in self._mode, "P" in self._mode))

    def _open(self, name: str) -> Iterator[_Token]:
        """A path is tried as written, then beside each file that was read before."""
        for directory in self._directories:
            path = directory / name
            try:
                text = path.read_text("utf-8-sig")
            except FileNotFoundError:
                continue
            except (OSError, ValueError) as error:
                raise InvalidArguments(f"cannot read {path} as UTF-8 text: {error}") from None
            if path.parent not in self._directories:
                self._directories.append(path.parent)
            return _tokens(path, text)
        raise InvalidArguments(f"--batch: there is no file {name}")


def _tokens(path: Path, text: str) -> Iterator[_Token]:
    """A word that starts with # ends its line. One that ends in a backslash joins the next."""
    pending = place = ""
    for number, line in enumerate(text.split("\n"), 1):
        for word in itertools.takewhile(lambda word: not word.startswith("#"), line.split()):
            place = place if pending else f"{path}:{number}: "
            pending += word.removesuffix("\\")
            if not word.endswith("\\"):
                yield _Token(pending, place)
                pending = ""
    if pending:
        yield _Token(pending, place)
