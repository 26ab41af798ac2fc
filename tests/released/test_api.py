"""Programs written for version 0.1.0 keep working: `api-0.1.0.txt` lists what they may use.

That list never changes. Each line is a name, with its parameters if it can be called, or with its
value if it is a member of an enum. It leaves out only a few members that the manual never named,
and that take or give internal types.
"""

import inspect
import re
from inspect import Parameter
from pathlib import Path

import onnx
import pytest

import pyonednn as dnn
from pyonednn.cli import main
from support.samples import SAMPLES

LINES = Path(__file__).with_name("api-0.1.0.txt").read_text().splitlines()
COMMANDS = [line.split()[1:] for line in LINES if line.startswith("pyonednn ")]
VARIABLES = [line[1:] for line in LINES if line.startswith("$")]
NAMES = [line for line in LINES if not line.startswith(("pyonednn ", "$"))]

POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
MODEL = """<ir_version: 10, opset_import: ["" : 17]>
    relu (float[2] x) => (float[2] y) { y = Relu(x) }"""


def make_instances():
    """One of each class, since a class does not show the attributes that its constructor sets."""
    desc = dnn.MemoryDesc((2,), "f32")
    session = dnn.onnx.Session(onnx.parser.parse_model(MODEL))
    primitives = [sample.primitive() for sample in SAMPLES.values()]
    values = [desc, dnn.Memory(desc), dnn.Engine(), dnn.PostOps(), dnn.PrimitiveAttr(), session]
    members = [next(iter(kind)) for kind in (dnn.DataType, dnn.Isa, dnn.EltwiseAlgorithm)]
    values += session.get_inputs()
    everything = [*values, *members, *primitives, *(primitive.pd for primitive in primitives)]
    return {type(instance): instance for instance in everything}


@pytest.fixture(scope="module")
def instances():
    return make_instances()


def find(name, instances):
    found = dnn
    for part in name.split("."):
        is_inherent = hasattr(found, part)
        found = getattr(found if is_inherent else instances.get(found, found), part)
    return found


def signature_of(parameters):
    return inspect.signature(eval(f"lambda {parameters}: None"))


def breaks(old, new):
    """The parameters for which some call that fits `old` fails or means another thing in `new`."""
    olds, news = list(old.parameters.values()), list(new.parameters.values())
    kept = {}
    for position, before in enumerate(olds):
        if before.kind in POSITIONAL:
            fitting = [p for p in news[position : position + 1] if p.kind in POSITIONAL]
            if before.kind is Parameter.POSITIONAL_OR_KEYWORD:
                fitting = [p for p in fitting if (p.name, p.kind) == (before.name, before.kind)]
        elif before.kind is Parameter.KEYWORD_ONLY:
            kinds = (Parameter.KEYWORD_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
            fitting = [p for p in news if p.name == before.name and p.kind in kinds]
        else:
            fitting = [p for p in news if p.kind is before.kind]
        if fitting and before.default in (Parameter.empty, fitting[0].default):
            kept[before.name] = fitting[0].name
    variadic = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
    required = {p.name for p in news if p.default is Parameter.empty and p.kind not in variadic}
    return ({p.name for p in olds} - kept.keys()) | (required - set(kept.values()))


@pytest.mark.parametrize(
    ("new", "broken"),
    [
        ("a, b=1, *, c=2", set()),
        ("a=0, b=1, c=2, d=3, *, e=4, **rest", set()),
        ("a, *, b=1, c=2", {"b"}),
        ("a, d=0, b=1, *, c=2", {"b"}),
        ("x, b=1, *, c=2", {"a", "x"}),
        ("a, /, b=1, *, c=2", {"a"}),
        ("a, b=5, *, c", {"b", "c"}),
        ("a, b=1", {"c"}),
        ("a, b=1, *, c=2, d", {"d"}),
    ],
)
def test_only_new_optional_parameters_are_let_in(new, broken):
    assert breaks(signature_of("a, b=1, *, c=2"), signature_of(new)) == broken


def test_each_name_keeps_its_parameters_or_its_value(instances):
    faults = {}
    for line in NAMES:
        name, parameters, value = re.fullmatch(r"([\w.]+)(?:\((.*)\)| = (.*))?", line).groups()
        try:
            found = find(name, instances)
        except AttributeError:
            faults[line] = "is gone"
            continue
        if value is not None and found != value:
            faults[line] = f"is now {found}"
        if parameters is not None and breaks(signature_of(parameters), inspect.signature(found)):
            faults[line] = f"is now {inspect.signature(found)}"
    assert faults == {}


def test_each_name_is_still_exported():
    for module, prefix in ((dnn, ""), (dnn.reference, "reference."), (dnn.onnx, "onnx.")):
        names = {re.match(r"[\w.]+", line)[0] for line in NAMES}
        own = {name.removeprefix(prefix) for name in names if name.startswith(prefix)}
        assert {name for name in own if "." not in name} <= set(module.__all__)


@pytest.mark.parametrize("words", COMMANDS, ids=lambda words: words[0])
def test_each_command_keeps_its_flags(capsys, words):
    command = [word for word in words if not word.startswith("-")]
    with pytest.raises(SystemExit, match="0"):
        main([*command, "--help"])
    offered = re.findall(r"(?<![\w-])--?[a-z][a-z-]*", capsys.readouterr().out)
    assert set(words) - set(command) <= set(offered)


@pytest.mark.parametrize("variable", VARIABLES)
def test_each_environment_variable_is_still_read(monkeypatch, variable):
    monkeypatch.setenv(variable, "nonsense")
    desc = dnn.MemoryDesc((2,), "f32")
    with pytest.raises(dnn.InvalidArguments, match=variable):
        dnn.Reorder(dnn.Reorder.PrimitiveDesc(src=desc, dst=desc, engine=dnn.Engine()))
