"""Requests of changing shapes, and the tables that send them to small models. No time is judged."""

from dataclasses import fields

import numpy as np
import onnx
import pytest

from benchmarks import model_table
from benchmarks.models.architectures import NETWORKS
from benchmarks.runtimes import OnnxRuntime
from benchmarks.table import Options
from benchmarks.tables import shapes, transformers
from benchmarks.traffic import Traffic
from support.onnx_models import Net, dynamically_quantized


def save(path, inputs, body):
    text = f'<ir_version: 10, opset_import: ["" : 17]> g ({inputs}) => (float y) {{ {body} }}'
    model = onnx.parser.parse_model(text)
    model.graph.output[0].type.tensor_type.ClearField("shape")
    onnx.save(model, path)
    return path


def test_a_recognizer_gets_lines_of_any_width(tmp_path):
    model = save(tmp_path / "ocr_rec-qdq.onnx", "float[N, 3, H, W] x", "y = Relu(x)")
    np.savez(model.with_suffix(".npz"), x=np.ones((1, 3, 48, 320), np.float32))
    traffic = Traffic(model)
    batches, widths = zip(*traffic.draw(5000), strict=True)
    assert (set(batches), min(widths), max(widths)) == ({1, 2, 3}, 60, 800)
    assert traffic.feed((2, 700))["x"].shape == (2, 3, 48, 700)
    assert len(set(traffic.distinct(41))) == 41


def test_all_inputs_follow_the_first_and_can_be_fixed(tmp_path):
    inputs = "float[N, S] x, float[N, S] mask, float[1, 1] gain"
    traffic = Traffic(save(tmp_path / "text.onnx", inputs, "y = Sum(x, mask, gain)"))
    feed = traffic.feed((3, 17))
    assert [array.shape for array in feed.values()] == [(3, 17), (3, 17), (1, 1)]
    traffic.save_fixed(feed, tmp_path / "fixed.onnx")
    fixed = Traffic(tmp_path / "fixed.onnx")
    assert traffic.varies_beyond_batch and not fixed.varies_beyond_batch
    assert fixed.sample["mask"].shape == (3, 17)


def test_each_part_has_its_lines_and_a_refused_model_is_named(tmp_path):
    save(tmp_path / "relu.onnx", "float[N, S] x", "y = Relu(x)")
    save(tmp_path / "start.onnx", "float[2, 2] x", "y = Unknown(x)")
    chosen = {"match": [], "rounds": 1, "check": True, "models": tmp_path, "requests": 4}
    options = Options(**{field.name: chosen.get(field.name) for field in fields(Options)})
    page = "\n".join(shapes.TABLE.blocks(options))
    assert page.count("| relu ") == 7
    for text in ("The last 2", "All 4", "| yes ", "After 40", "start is refused"):
        assert text in page


@pytest.mark.parametrize(
    ("name", "parameters"),
    [("mobilenet_v3", 5.5e6), ("efficientnet_b0", 5.3e6), ("yolov8n", 3.2e6)],
)
def test_a_network_is_valid_and_has_its_published_size(name, parameters):
    model = NETWORKS[name]()
    onnx.checker.check_model(model, full_check=True)
    total = sum(np.prod(tensor.dims) for tensor in model.graph.initializer)
    assert total == pytest.approx(parameters, rel=0.02)


def test_transformers_are_compared_with_the_faster_peer(tmp_path, monkeypatch):
    monkeypatch.setattr(model_table, "OpenVino", lambda in_f32: OnnxRuntime(optimized=False))
    monkeypatch.setattr(model_table, "version", lambda _: "1")
    n = Net(("batch", "length"), np.int64)
    states = n.Tanh(n.Gather(n.rng.normal(0, 1, (2, 32)), n.x))
    f32 = n.model(n.MatMul(states, n.weights(32, 32)))
    onnx.save(f32, tmp_path / "text-f32.onnx")
    onnx.save(dynamically_quantized(f32), tmp_path / "text-dynamic.onnx")
    chosen = {"match": [], "threads": [1], "rounds": 1, "seconds": 0, "check": True}
    chosen |= {"models": tmp_path, "requests": 4}
    options = Options(**{field.name: chosen.get(field.name) for field in fields(Options)})
    page = "\n".join(transformers.TABLE.blocks(options))
    assert (page.count("| text-dynamic "), page.count("| text-f32 ")) == (4, 2)
    assert "The last 2" in page and "As written" in page

    races = [{"Ours": 2, "ORT": 8, "OpenVINO": 4, "ORT exact": 6}]
    races += [{"Ours": 1, "ORT": 8, "ORT exact": 12}]
    mean = model_table.geometric_mean("dynamic", races)
    assert (mean["To the faster"], mean["To ORT exact"]) == ("4.00", "6.00")
