"""The benchmarks' suites, statistics and output checks. Nothing here is timed or needs a peer."""

from types import SimpleNamespace

import numpy as np
import onnx
import pytest

import pyonednn as dnn
from benchmarks import chart, model_table, models, networks
from benchmarks.__main__ import find_tables, main
from benchmarks.layer import conv
from benchmarks.models import qdq
from benchmarks.models.builder import Builder
from benchmarks.models.inputs import images
from benchmarks.race import Entry, count_differing, paired_medians
from benchmarks.ratio_table import RatioTable
from benchmarks.table import VoidMeasurement, markdown
from benchmarks.tables import overheads
from benchmarks.workloads.convolution import Convolution, Variant

SMALL = Convolution(conv(16, 32, 8, 3), Variant())
OURS = Entry(SimpleNamespace(name="pyonednn"), SMALL)
PEER = Entry(SimpleNamespace(name="oneDNN"), SMALL)
VARIANTS = {
    workload.variant
    for table in find_tables().values()
    if isinstance(table, RatioTable)
    for row in table.rows
    for workload in row.suite
    if isinstance(workload, Convolution) and workload.exact
}


@pytest.mark.parametrize(
    ("network", "layers", "multiply_adds"),
    [
        (networks.RESNET50, 53, 4.09e9),
        (networks.VGG16, 12, 15.26e9),
        (networks.MOBILENET_V2_DEPTHWISE, 17, 20.7e6),
    ],
)
def test_suites_have_the_size_of_their_networks(network, layers, multiply_adds):
    total = sum(layer.operations // 2 * repeats for layer, repeats in network.items())
    assert network.total() == layers
    assert total == pytest.approx(multiply_adds, rel=1e-3)


@pytest.mark.parametrize("variant", sorted(VARIANTS, key=repr))
def test_each_variant_runs_and_passes_its_check(variant):
    workload = Convolution(SMALL.layer, variant)
    prepared = workload.on_pyonednn(dnn.Engine(threads=1))
    prepared.run()
    assert count_differing(OURS._replace(workload=workload), prepared.outputs()) == 0


def test_one_wrong_output_voids_our_time_and_is_counted_for_the_peer():
    (output,) = SMALL.expected()
    output[0, 0, 0, 0] ^= 1
    assert count_differing(PEER, [output]) == 1
    with pytest.raises(VoidMeasurement, match="in 1 of 2048 outputs"):
        count_differing(OURS, [output])


def test_a_peer_that_does_other_work_is_refused():
    (output,) = SMALL.expected()
    with pytest.raises(VoidMeasurement, match="oneDNN differs"):
        count_differing(PEER, [np.roll(output, 1, axis=1)])


def test_a_change_of_machine_speed_within_a_round_does_not_move_the_ratio():
    fast, changing, slow = [1.0, 2.0], [1.0, 3.0], [1.5, 3.0]
    ours, peer = paired_medians([fast, fast, changing, slow, slow])
    assert peer / ours == pytest.approx(2)


def test_creation_is_timed_on_the_request_that_is_raced():
    for layer in networks.RESNET50:
        raced = Convolution(layer, Variant(algorithm="auto"))
        assert overheads.user_request(layer)() == raced.request()


def test_a_table_leaves_out_its_empty_columns():
    rows = [{"A": 1, "B": ""}, {"A": 22, "B": "", "C": 0}]
    assert markdown(rows) == "| A  | C |\n| -- | - |\n| 1  |   |\n| 22 | 0 |"


def test_the_chart_reads_a_table_of_models_as_it_is_printed():
    times = {"Ours": 0.002, "ORT": 0.008, "ORT exact": 0.012, "OpenVINO": 0.01}
    table = markdown([{"Model": "a", "Kind": "static"} | model_table.compared(times)])
    assert list(chart.bars(table + "\n")) == [("a", "ORT", 4), ("a", "OpenVINO", 5)]


def test_the_chart_is_that_of_the_manuals_figures():
    page = (chart.DOCS / "performance.md").read_text()
    assert {bar.model for bar in chart.bars(page)} > set(models.VISION)
    assert chart.draw(page) == (chart.DOCS / "speed.svg").read_text(), "python -m benchmarks.chart"


@pytest.mark.parametrize(
    ("tables", "peers"),
    [
        ("overheads", ""),
        ("direct winograd --quick", "peer-onednn"),
        ("vision shapes", "peer-runtimes"),
        ("networks", "peer-pytorch peer-runtimes"),
    ],
)
def test_only_the_peers_of_the_chosen_tables_are_installed(tables, peers, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["benchmarks", "--list-peers", *tables.split()])
    with pytest.raises(SystemExit):
        main()
    assert capsys.readouterr().out == f"{peers}\n"


def test_the_lock_file_holds_nothing_of_cuda():
    lock = (chart.DOCS.parent / "requirements.lock").read_text()
    assert not [name for name in ("torch", "cuda", "nvidia") if name in lock]


def test_a_quantized_model_is_read_with_its_parameters_and_its_add_is_fused(tmp_path):
    b = Builder()
    x = b.relu(b.conv(b.image, 4, 1, 32))
    y = b.relu(b.node("Add", b.conv(x, 4, 3), x.name))
    model = b.model("tiny", b.flatten(b.node("GlobalAveragePool", y)))
    onnx.save(model, tmp_path / "f32.onnx")
    models.quantize(tmp_path / "f32.onnx", images(8, seed=0), tmp_path / "int8.onnx")
    operators = qdq.read(tmp_path / "int8.onnx")
    _, first, second, add, *_ = operators
    _, _, fused, average, _ = qdq.fuse_adds(operators)

    assert first.zero_point == add.zero_point == 0 < second.zero_point  # the clamps are the ReLUs
    assert (fused.kind, fused.inputs) == ("ConvAdd", (first.output, first.output))
    assert (fused.scale, fused.zero_point, average.inputs) == (add.scale, 0, (fused.output,))
    weights, bias = map(onnx.numpy_helper.to_array, model.graph.initializer[2:])
    integers, scales, real_bias = fused.parameters
    step = scales.max()
    np.testing.assert_allclose(integers * scales[:, None, None, None], weights, atol=step / 2)
    np.testing.assert_allclose(real_bias, bias, atol=first.scale * step)
