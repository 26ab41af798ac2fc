"""Hypothesis's settings, and the closing line that says how each ISA ran."""

import os

import pytest
from hypothesis import HealthCheck, settings

import pyonednn as dnn
from support import engines

_common = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", max_examples=100, derandomize=True, **_common)
settings.register_profile(
    "fuzz",
    max_examples=int(os.environ.get("FUZZ_EXAMPLES", "600")),
    derandomize=False,
    print_blob=True,
    **_common,
)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


def pytest_sessionfinish(session):
    if hasattr(session.config, "workeroutput"):
        session.config.workeroutput["isas"] = {how: list(v) for how, v in engines.used.items()}


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node):
    for how, isas in getattr(node, "workeroutput", {}).get("isas", {}).items():
        engines.used[how].update(isas)


def pytest_terminal_summary(terminalreporter):
    def listed(isas):
        return " ".join(isa for isa in dnn.Isa if isa in isas) or "none"

    hardware, emulated = engines.used["hardware"], engines.used["emulated"]
    terminalreporter.write_line(
        f"ISAs on hardware: {listed(hardware)}; only emulated: {listed(emulated - hardware)}"
    )
