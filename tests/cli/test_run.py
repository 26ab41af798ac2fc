"""`pyonednn run`, on a model with two inputs and two outputs."""

import json
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from pyonednn.cli import bounds, main

A = np.arange(8, dtype=np.float32).reshape(1, 2, 2, 2)
B = np.ones((1, 1, 2, 2), np.float32)
MIXED = A[:, :1] + 10 * A[:, 1:]


def save_model(path, side=2, outputs=("mixed", "file")):
    def declared(name, channels):
        shape = ("batch", channels, side, side)
        return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)

    nodes = [
        helper.make_node("Conv", ["a", "w"], ["mixed"], "mix"),
        helper.make_node("Add", ["mixed", "b"], ["file"], "add"),
    ]
    weights = numpy_helper.from_array(np.float32([1, 10]).reshape(1, 2, 1, 1), "w")
    inputs, outputs = [declared("a", 2), declared("b", 1)], [declared(n, 1) for n in outputs]
    graph = helper.make_graph(nodes, "two", inputs, outputs, [weights])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_model("model.onnx")
    save_model("lone.onnx", outputs=["file"])
    save_model("open.onnx", side="side")
    np.save("a.npy", A)
    np.save("b.npy", B)
    np.save("objects.npy", np.array([None]))
    (tmp_path / "empty.npy").touch()


def run(line):
    return main(["run", "--seconds=0", *line.split()])


@pytest.mark.parametrize("inputs", ["a.npy b.npy", "b=b.npy a=a.npy", "b=b.npy a.npy"])
def test_inputs_go_by_name_or_order_and_outputs_are_saved(inputs):
    assert run(f"model.onnx {inputs} --output out.npz") == 0
    with np.load("out.npz") as saved:
        assert {name: saved[name].tolist() for name in saved} == {
            "mixed": MIXED.tolist(),
            "file": (MIXED + B).tolist(),
        }


def test_the_report_has_the_answer_and_each_step(capsys):
    assert run("lone.onnx --profile a.npy b.npy -o out.npy") == 0
    assert np.load("out.npy").tolist() == (MIXED + B).tolist()
    report = capsys.readouterr().out
    assert "file: float32 (1, 1, 2, 2); largest: [3] 74, [2] 63, [1] 52, [0] 41\n" in report
    assert " direct:" in report


def save_named(name):
    """The last output gets `name`, which may be bytes that protobuf would refuse to set."""
    placeholder = "?" * len(name)
    model = onnx.load("model.onnx")
    first, last = model.graph.node
    first.output[0] = last.input[0] = model.graph.output[0].name = "output_1"
    last.name = last.output[0] = model.graph.output[1].name = placeholder
    Path("named.onnx").write_bytes(model.SerializeToString().replace(placeholder.encode(), name))


@pytest.mark.parametrize(
    "name",
    [
        b"../../x",
        b"a/../../x",
        b"/tmp/x",
        b"..\\x",
        b"\x1b[2J\nx",
        b"a\0bc",
        b"caf\xe9",
        b"x" * 70_000,
    ],
    ids=lambda name: repr(name[:10]),
)
def test_an_odd_name_stays_text(capsys, name):
    save_named(name)
    assert run("named.onnx a.npy b.npy --profile -o out.npz") == 0
    lines = capsys.readouterr().out.split("\n")
    assert all(line.isprintable() and len(line) < 500 for line in lines)
    assert lines[3].endswith("; saved as output_1_")
    with zipfile.ZipFile("out.npz") as archive, np.load("out.npz") as saved:
        assert archive.namelist() == ["output_1.npy", "output_1_.npy"]
        assert saved["output_1_"].tolist() == (MIXED + B).tolist()

    assert run("named.onnx --profile --json -o out.npz") == 0
    assert json.loads(capsys.readouterr().out)["outputs"][1]["key"] == "output_1_"
    assert run("named.onnx -o out.npy") == 2
    message = capsys.readouterr().err
    assert message[:-1].isprintable() and len(message) < 3000


@pytest.mark.parametrize("name", ["head/logits:0", "y:0", "Größe", "a..b"])
def test_a_usual_name_is_its_own_key(name):
    save_named(name.encode())
    assert run("named.onnx -o out.npz") == 0
    with np.load("out.npz") as saved:
        assert list(saved) == ["output_1", name]


def test_without_files_the_inputs_are_random(capsys):
    assert run("model.onnx --json --profile") == 0
    report = json.loads(capsys.readouterr().out)
    assert report["random_inputs"] and report["first_run_ms"] > 0
    assert [entry["shape"] for entry in report["inputs"]] == [[1, 2, 2, 2], [1, 1, 2, 2]]
    assert any(step["implementation"].startswith("direct:") for step in report["profile"])


@pytest.mark.parametrize(
    ("multiplying", "cause", "least_ms"), [(1.0, "multiplications", 8e3), (1e-3, "bytes", 720)]
)
def test_a_step_is_bound_by_the_slower_of_its_multiplications_and_its_bytes(
    multiplying, cause, least_ms, monkeypatch, capsys
):
    """The fused step has 8 multiplications, and 18 floats: 8 + 2 + 4 in, and 4 out."""
    monkeypatch.setattr(bounds, "_seconds_to_multiply", lambda *_: multiplying)
    monkeypatch.setattr(bounds, "_seconds_to_move", lambda *_: 0.01)
    assert run("lone.onnx a.npy b.npy --json --profile") == 0
    steps = json.loads(capsys.readouterr().out)["profile"]
    (step,) = (step for step in steps if "Conv" in step["operator"])
    assert step["bound_by"] == cause
    assert step["share_of_bound"] * step["median_ms"] == pytest.approx(least_ms)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("absent.onnx", "absent.onnx"),
        ("a.npy", "ONNX"),
        ("open.onnx", "a has the open shape"),
        ("model.onnx a.npy", "got 1 files for the inputs ['a', 'b']"),
        ("model.onnx c=a.npy b.npy", "each of the inputs"),
        ("model.onnx a=a.npy a=a.npy", "each of the inputs"),
        ("model.onnx b.npy a.npy", "(1, 1, 2, 2)"),
        ("model.onnx absent.npy b.npy", "absent.npy"),
        ("model.onnx objects.npy b.npy", "objects.npy is not a .npy file of numbers"),
        ("model.onnx empty.npy b.npy", "empty.npy is not a .npy file of numbers"),
        ("model.onnx -o out.npy", "expected .npz for the outputs ['mixed', 'file']"),
        # These inputs would fail the run, so the destination is checked first.
        ("lone.onnx b.npy a.npy -o out.txt", "expected .npy or .npz"),
        ("lone.onnx b.npy a.npy -o absent/out.npy", "a folder that exists"),
    ],
)
def test_bad_input_gets_a_message(capsys, line, message):
    assert run(line) == 2
    out, err = capsys.readouterr()
    assert (out, message in err) == ("", True)
