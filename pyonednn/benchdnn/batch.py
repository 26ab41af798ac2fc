"""Turns a command line and its batch files into cases. Options stick until they are changed."""

import itertools
import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from pyonednn.base.errors import InvalidArguments, Unimplemented, invalid
from pyonednn.base.parsing import parse_int
from pyonednn.base.sizes import MAX_DIM
from pyonednn.benchdnn.attributes import parse_number
from pyonednn.benchdnn.case import DRIVERS, OPTIONS, Case
from pyonednn.benchdnn.matrices import MatmulShape
from pyonednn.benchdnn.shape import Shape

MAX_JOBS = 1_000_000
MAX_NESTING = 32

# They steer benchdnn's own checks, or allow oneDNN shortcuts that no kernel here takes.
_IGNORED = (
    "--allow-enum-tags-only",
    "--check-ref-impl",
    "--cpu-isa-hints",
    "--attr-fpmath",
    "--runtime_dims_masks",
)
_WITH_VALUE = (*OPTIONS, "--mb", "--mode", "--batch", "--match", "--impl", "--skip-impl", *_IGNORED)
_FLAGS = ("--reset", *DRIVERS)
_SEPARATORS = tuple(",+:=_")


class Lack(NamedTuple):
    """An option's value that benchdnn can run and this library cannot."""

    option: str
    reason: str


class ImplementationFilter(NamedTuple):
    """`--impl` or `--skip-impl`, with parts of the names of implementations."""

    option: str = "--skip-impl"
    parts: tuple[str, ...] = ()

    def require(self, implementation: str) -> None:
        is_named = any(part in implementation for part in self.parts)
        if self.parts and is_named != (self.option == "--impl"):
            raise Unimplemented(f"{self.option}={','.join(self.parts)} rules out {implementation}")


class Job(NamedTuple):
    case: Case
    check: bool
    time: bool
    lacks: tuple[Lack, ...]
    implementations: ImplementationFilter

    def spelled(self, descriptor: str) -> str:
        return " ".join((*(lack.option for lack in self.lacks), *self.case.options(), descriptor))

    def __str__(self) -> str:
        return self.spelled(str(self.case.shape))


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
        self._mode, self._driver = "P", "--conv"
        self._directories = [Path()]
        self._problems = 0
        self._reset()

    def _reset(self) -> None:
        self._alternatives: dict[str, list[Any]] = {}
        self._batches = [0]
        self._pattern: re.Pattern[str] | None = None
        self._implementations = ImplementationFilter()

    def read(self, tokens: Iterator[_Token], nesting: int) -> None:
        for text, place in tokens:
            name, equals, value = text.partition("=")
            if name in _WITH_VALUE and not equals:
                value = next(tokens, _Token("--")).text
            try:
                if not text.startswith("-"):
                    self._add(self._shapes(text))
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
            self._reset()
        elif name in DRIVERS:
            self._driver = name
        elif name == "--mode":
            if value.upper() not in ("C", "P", "CP", "PC", ""):
                raise invalid(name, value, "C for correctness, P for performance, or CP")
            self._mode = value.upper() or "P"
        elif name == "--mb":
            numbers = (parse_number(int, name, text or "0") for text in value.split(","))
            self._batches = [parse_int(name, number, 0, MAX_DIM) for number in numbers]
        elif name == "--match":
            try:
                self._pattern = re.compile(value)
            except (re.error, OverflowError, RecursionError) as error:
                raise invalid(name, value, f"a regular expression: {error}") from None
        elif name in ("--impl", "--skip-impl"):
            parts = re.findall("[^,\"']+", value)
            self._implementations = ImplementationFilter(name, tuple(parts))
        elif name in OPTIONS:
            values = [_parse_value(name, text) for text in value.split(",")]
            self._alternatives[OPTIONS[name].field] = values

    def _shapes(self, text: str) -> list[Shape | MatmulShape]:
        """A descriptor's, one for each of the batches."""
        for name, (field, *_, drivers) in OPTIONS.items():
            default = [getattr(Case, field)]
            if self._driver not in drivers and self._alternatives.get(field, default) != default:
                raise InvalidArguments(f"{self._driver} has no option {name}")
        if self._driver != "--matmul":
            shape = Shape.parse(text, self._driver)
            return [replace(shape, batch=batch or shape.batch) for batch in self._batches]
        if any(self._batches):
            raise InvalidArguments("--matmul has no option --mb")
        return [MatmulShape.parse(text)]

    def _add(self, shapes: list[Shape | MatmulShape]) -> None:
        lists = [shapes, *self._alternatives.values()]
        self._problems += math.prod(map(len, lists))
        if self._problems > MAX_JOBS:
            raise InvalidArguments(f"this makes more than {MAX_JOBS} problems")
        for shape, *values in itertools.product(*lists):
            pairs = zip(self._alternatives, values, strict=True)
            chosen = {field: value for field, value in pairs if not isinstance(value, Lack)}
            case = Case(shape, **chosen)
            lacks = tuple(value for value in values if isinstance(value, Lack))
            job = Job(case, "C" in self._mode, "P" in self._mode, lacks, self._implementations)
            if self._matches(job):
                self.jobs.append(job)

    def _matches(self, job: Job) -> bool:
        if self._pattern is None:
            return True
        return bool(self._pattern.search(job.spelled(job.case.shape.as_benchdnn_prints())))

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


def _parse_value(name: str, text: str) -> object:
    field, parse, *_ = OPTIONS[name]
    try:
        return parse(text) if text else getattr(Case, field)
    except Unimplemented as error:
        return Lack(f"{name}={text}", str(error))
    except InvalidArguments as error:
        raise InvalidArguments(f"{name}: {error}") from None


def _tokens(path: Path, text: str) -> Iterator[_Token]:
    """A word that starts with # ends its line. One that ends in a backslash joins the next.

    A backslash that stands alone joins its neighbours where a separator lies between them, as in
    benchdnn. Elsewhere it leaves them apart, as in a shell.
    """
    words: list[_Token] = []
    previous = ""
    for number, line in enumerate(text.split("\n"), 1):
        for word in itertools.takewhile(lambda word: not word.startswith("#"), line.split()):
            piece, joins = word.removesuffix("\\"), previous.endswith("\\")
            if previous == "\\":
                is_cut = bool(words) and words[-1].text.endswith(_SEPARATORS)
                joins = is_cut or piece.startswith(_SEPARATORS)
            if joins and words:
                words[-1] = words[-1]._replace(text=words[-1].text + piece)
            elif piece:
                words.append(_Token(piece, f"{path}:{number}: "))
            previous = word
    return iter(words)
