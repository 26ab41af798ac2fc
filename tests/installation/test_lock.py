"""The lock file covers what pyproject.toml asks for, and serves on any machine."""

import tomllib
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).resolve().parents[2]


def pins():
    lines = (ROOT / "requirements.lock").read_text().splitlines()
    return [Requirement(line) for line in lines if not line.startswith("#")]


def test_each_line_is_one_version_from_no_particular_place():
    assert {(pin.url, *(s.operator for s in pin.specifier)) for pin in pins()} == {(None, "==")}


def test_each_requirement_has_a_pin_in_its_range():
    file = tomllib.loads((ROOT / "pyproject.toml").read_text())
    extras = file["project"]["optional-dependencies"].values()
    lines = ["cmake", "ninja", *file["build-system"]["requires"], *file["project"]["dependencies"]]
    for wanted in map(Requirement, [*lines, *(line for extra in extras for line in extra)]):
        name = canonicalize_name(wanted.name)
        versions = [s.version for pin in pins() if pin.name == name for s in pin.specifier]
        assert versions and all(v in wanted.specifier for v in versions), f"{wanted}: make lock"
