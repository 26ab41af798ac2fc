"""The requests of the `shapes` table, and its run on a small model. No time is judged."""

from dataclasses import fields

import numpy as np
import onnx
import pytest

from benchmarks.models.architectures import NETWORKS
from benchmarks.table import Options
from benchmarks.tables import shapes
from benchmarks.traffic import Traffic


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
