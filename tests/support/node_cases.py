"""ONNX's node cases, and the manual's table of the way that each operator takes in them.

In `tests/`, `python -m support.node_cases` rewrites that table.
"""

import functools
import re
import warnings
from collections import defaultdict
from pathlib import Path

import onnx
from onnx.backend.test.case.node import collect_testcases

import pyonednn as dnn
from pyonednn.onnx.operators import OPERATORS
from pyonednn.onnx.operators.borrowed import EXACT

PAGE = Path(__file__).parents[2] / "docs/onnx.md"
TABLE = re.compile(r"^\| Way \| Operators \|\n(\|.*\n)+", re.MULTILINE)
WAYS = PRIMITIVE, VIEW, CONTROL, FUNCTION, NUMPY, REFERENCE, INEXACT, MICROSOFT = (
    "A primitive",
    "A view, a native copy or nothing",
    "Native bodies",
    "ONNX's function",
    "NumPy",
    "`onnx.reference`, exact",
    "`onnx.reference`, with the warning",
    "`com.microsoft`, as the operators that they stand for",
)


@functools.cache
def node_cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Some cases overflow on purpose.
        return collect_testcases(None)


def array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def each_feed(case):
    """With the outputs that it should give."""
    names = [info.name for info in case.model.graph.input]
    for inputs, outputs in case.data_sets:
        yield dict(zip(names, map(array, inputs), strict=True)), outputs


def _way_in(case, has_record):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", dnn.ReproducibilityWarning)
        steps = dnn.onnx.Session(case.model).profile(next(each_feed(case))[0])
    ways = {step.implementation for step in steps if step.operator != "Copy"}
    if borrowed := [way for way in ways if way.startswith("onnx.reference")]:
        return REFERENCE if borrowed == ["onnx.reference"] else INEXACT
    if not has_record:
        return FUNCTION
    if "control flow" in ways:
        return CONTROL
    return PRIMITIVE if ways - {"numpy"} else NUMPY if ways else VIEW


def _way(name, cases):
    """The first that any of its cases takes."""
    record = OPERATORS.get(name)
    if "." in name:
        return MICROSOFT
    if not cases or name == "ImageDecoder":  # That one needs Pillow.
        return NUMPY if record else REFERENCE if name in EXACT else INEXACT
    ways = set()
    for case in cases:
        ways.add(_way_in(case, record is not None))
        if ways & {PRIMITIVE, FUNCTION, CONTROL}:
            break
    if (
        record
        and (record.evaluate or record.interpret)
        and not (record.view or record.concatenates)
    ):
        ways.discard(VIEW)  # Its result was empty, or was known at load.
    return INEXACT if ways == {REFERENCE, INEXACT} else min(ways or {NUMPY}, key=WAYS.index)


def operator_table():
    cases, names = defaultdict(list), defaultdict(list)
    for case in node_cases():
        if len(case.model.graph.node) == 1 and "expanded" not in case.name:
            cases[case.model.graph.node[0].op_type].append(case)
    standard = {schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain}
    for name in sorted(standard | OPERATORS.keys()):
        names[_way(name, cases[name])].append(name.rpartition(".")[2])
    rows = [f"| {way} | {', '.join(names[way])} |\n" for way in WAYS]
    return "| Way | Operators |\n|---|---|\n" + "".join(rows)


if __name__ == "__main__":
    PAGE.write_text(TABLE.sub(operator_table(), PAGE.read_text()))
