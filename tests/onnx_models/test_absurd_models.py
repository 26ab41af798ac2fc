"""Small files that describe vast tensors, and files that the system cannot give us."""

import mmap
import tracemalloc

import numpy as np
import onnx
import pytest

import pyonednn as dnn
from support.onnx_models import Net

VAST = 40_000_000


def doubled(n, x, times):
    for _ in range(times):
        x = n.Concat(x, x, axis=0)
    return x


@pytest.mark.parametrize("is_fed", [False, True])
@pytest.mark.parametrize(
    "build",
    [
        lambda n, x: n.Resize(x, "", "", [1, 1, VAST, VAST], mode="linear"),
        lambda n, x: n.Resize(x, "", [1, 1, 1e7, 1e7]),
        lambda n, x: doubled(n, x, 60),
        lambda n, x: n.Pad(x, [0, 0, VAST, VAST] * 2),
        lambda n, x: n.Expand(x, [VAST, VAST, 1, 1]),
        lambda n, x: n.Add(n.Expand(x, [VAST, 1, 1, 1]), n.Expand(x, [1, VAST, 1, 1])),
        lambda n, x: n.Cast(n.Range(0, 2**40, 1), to=1),
        lambda n, x: n.ConstantOfShape([VAST, VAST]),
        lambda n, x: n.AveragePool(
            x, kernel_shape=[2, 2], pads=[VAST] * 4, ceil_mode=1, count_include_pad=1
        ),
    ],
)
def test_a_shape_past_the_limits_is_refused_before_it_is_computed(build, is_fed):
    n = Net((1, 1, 4, 4))
    model = n.model(build(n, n.x if is_fed else n.constant(np.ones((1, 1, 4, 4)))))
    tracemalloc.start()
    try:
        with pytest.raises(dnn.InvalidArguments, match="past the limits"):
            dnn.onnx.Session(model)
        assert tracemalloc.get_traced_memory()[1] < 100 << 20
    finally:
        tracemalloc.stop()


def test_what_folding_leaves_is_computed_by_each_run():
    n = Net((1,))
    session = dnn.onnx.Session(n.model(n.Add(n.Gather(doubled(n, [1.0, 2.0], 24), [-1]), n.x)))
    assert session.run(None, {"x": [5]})[0] == 7
    assert "Gather" in session.explain()


def test_no_memory_for_a_tensor_is_a_memory_error(monkeypatch):
    def refuse(*arguments, **keywords):
        raise OSError(12, "Cannot allocate memory")

    n = Net((1 << 14,))
    model = n.model(n.Add(n.x, np.ones(1 << 14)))
    monkeypatch.setattr(mmap, "mmap", refuse)
    with pytest.raises(MemoryError, match="65536 bytes"):
        dnn.onnx.Session(model)


@pytest.mark.parametrize("location", ["loop", "loop/data", "n" * 5000, "a\0b"], ids=len)
def test_external_data_that_no_path_leads_to(tmp_path, location):
    n, path = Net((4,)), tmp_path / "model.onnx"
    model = n.model(n.Add(n.x, np.ones(4)))
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], location)
    path.write_bytes(model.SerializeToString())
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(dnn.InvalidArguments, match="the file of 'c0'"):
        dnn.onnx.Session(path)
