"""The replay tool sees a change of plan or of code, and none where there is none."""

import copy

import onnx

from benchmarks.replay.__main__ import ASPECTS, ROOT, differences, records_of
from support import classifier


def test_a_replay_shows_only_what_differs(tmp_path):
    onnx.save(classifier.model(), model := tmp_path / "classifier.onnx")
    old, again = (records_of(ROOT, 1, [model]) for _ in range(2))
    assert old == again
    assert all(record["code"] for record in old.values())

    new, name = copy.deepcopy(old), next(name for name in old if name.startswith("Matmul"))
    lost = new[name]["code"].pop()
    heading, change, _, *counts = differences(old, new, ASPECTS, match="")
    assert (heading, change) == (name, f"  -{lost}")
    assert ["Matmul", "0", "0", "1", "0", "4"] in [line.split() for line in counts]
