"""Every CPU that runs the tests must give the committed bits."""

import json

import pytest

import pyonednn as dnn
from reproducibility.digests import CASES, FILE, digest, renew
from support.engines import engine_for

COMMITTED = json.loads(FILE.read_text())


def test_the_digests_are_of_this_version_and_these_cases():
    assert COMMITTED["version"] == dnn.NUMERICS_VERSION
    assert COMMITTED["digests"].keys() == CASES.keys()


@pytest.mark.parametrize("name", CASES)
def test_the_bits_are_the_committed_ones(name):
    for engine in (dnn.Engine(), engine_for("sse41")):
        assert digest(name, engine) == COMMITTED["digests"][name], "see docs/reproducibility.md"


def test_a_digest_changes_only_with_the_version(tmp_path, monkeypatch):
    path = tmp_path / "digests.json"
    renew(path, {"old": "1"})
    renew(path, {"old": "1", "new": "2"})
    with pytest.raises(SystemExit, match=r"have changed: old$"):
        renew(path, {"old": "3", "new": "2"})
    monkeypatch.setattr(dnn, "NUMERICS_VERSION", dnn.NUMERICS_VERSION + 1)
    renew(path, {"old": "3"})
    assert json.loads(path.read_text()) == {
        "version": dnn.NUMERICS_VERSION,
        "digests": {"old": "3"},
    }
