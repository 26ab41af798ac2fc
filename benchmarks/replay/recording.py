"""Records the plans and the code of whichever pyonednn is imported. Nothing is executed."""

import ctypes
import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import pyonednn as dnn
from benchmarks.replay.problems import Request, requests

KIB, MIB = 1 << 10, 1 << 20
# An instruction set, its three caches, and threads.
_MACHINES = (
    ("sse41", 32 * KIB, 256 * KIB, 8 * MIB, 1),
    ("avx2", 32 * KIB, 512 * KIB, 32 * MIB, 1),
    ("avx2", 32 * KIB, 512 * KIB, 32 * MIB, 2),
    ("avx512_core_bf16", 32 * KIB, MIB, 32 * MIB, 8),
    ("avx512_core_amx", 48 * KIB, 2 * MIB, 96 * MIB, 2),
)


class Record(NamedTuple):
    """The aspects in which two plans may differ, from the weightiest down."""

    implementation: list[str]
    code: list[str]
    choices: list[str]
    schedule: list[str]


class _CodeCollector:
    """An engine's invoker, which keeps a digest of each kernel in place of calling it."""

    def __init__(self) -> None:
        self.digests: dict[tuple[int, int], str] = {}

    def __call__(self, address: int, size: int, *_: object) -> None:
        if (address, size) not in self.digests:
            self.digests[address, size] = _digest(ctypes.string_at(address, size))


def record(count: int, models: Sequence[Path]) -> Iterator[tuple[str, Record]]:
    for isa, l1, l2, l3, threads in _MACHINES:
        cpu = type(dnn.Engine().cpu)(dnn.Isa(isa).features, "replay", l1, l2, l3)
        engine = dnn.Engine._with(cpu, _CodeCollector(), threads=threads)
        for request in requests(count):
            name, keywords = request
            shown = " ".join(f"{key}={value}" for key, value in keywords.items())
            yield f"{name} on {isa} x {threads}: {shown}", _primitive(request, engine)
        for path in models:
            yield f"{path.name} on {isa} x {threads}:", _model(path, cpu, threads)


def _primitive(request: Request, engine: dnn.Engine) -> Record:
    name, keywords = request
    try:
        pd = getattr(dnn, name).PrimitiveDesc(**keywords, engine=engine)
    except dnn.Unimplemented:
        return Record(["refused"], [], [], [])
    schedule = pd._selection.plan.schedule
    code = [f"{spec.name} {_digest(spec.generate())}" for spec in schedule.kernels]
    choices = [f"{schedule.threads} threads", *schedule.notes]
    return Record([pd.impl_info], sorted(code), choices, _renumbered(schedule.listing()))


def _model(path: Path, cpu: Any, threads: int) -> Record:
    """A dim that the model leaves open is 1 in the batch, and else 224."""
    collector = _CodeCollector()
    session = dnn.onnx.Session(path, dnn.Engine._with(cpu, collector, threads=threads))
    feeds = {port.name: _zeros(port.shape, port.type) for port in session.get_inputs()}
    steps = [f"{step.operator} {step.implementation}" for step in session.profile(feeds)]
    return Record(["model"], sorted(set(collector.digests.values())), steps, [])


def _zeros(dims: Iterable[object], tensor_type: str) -> Any:
    shape = [d if isinstance(d, int) else 224 if i else 1 for i, d in enumerate(dims)]
    name = tensor_type.removeprefix("tensor(").removesuffix(")")
    return np.zeros(shape, "float32" if name == "float" else name)


def _digest(code: bytes) -> str:
    return f"{hashlib.sha256(code).hexdigest()[:12]}, {len(code)} bytes"


def _renumbered(listing: str) -> list[str]:
    """Numbers the variables as they appear, so that one more does not rename the rest."""
    numbers: dict[str, int] = {}

    def renumber(match: re.Match[str]) -> str:
        return f"{match[1]}{numbers.setdefault(match[0], len(numbers))}"

    return re.sub(r"\b(i|v|constant)[0-9]+\b", renumber, listing).splitlines()
