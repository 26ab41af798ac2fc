"""The benchmarks' suites, statistics and output checks. Nothing here is timed or needs oneDNN."""

from types import SimpleNamespace

import numpy as np
import pytest

import pyonednn as dnn
from benchmarks import networks
from benchmarks.__main__ import find_tables
from benchmarks.race import Entry, count_differing, paired_medians
from benchmarks.ratio_table import RatioTable, Target
from benchmarks.table import VoidMeasurement
from benchmarks.tables import overheads
from benchmarks.workloads.convolution import Convolution, Variant
from benchmarks.workloads.layer import conv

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


@pytest.mark.parametrize(
    ("isa", "verdict"),
    [("avx512_core_amx", "0.95 **missed**"), ("avx2", "0.75 met"), ("avx512_core", "")],
)
def test_a_target_follows_the_class_of_cpu(isa, verdict):
    assert Target(vnni=0.95, avx2=0.75).judge(isa, 0.8) == verdict


def test_creation_is_timed_on_the_request_that_is_raced():
    for layer in networks.RESNET50:
        raced = Convolution(layer, Variant(algorithm="auto"))
        assert overheads.user_request(layer)() == raced.request()
