"""`pyonednn info`: what the library sees of this machine."""

import argparse
import json

from pyonednn import _native
from pyonednn.base.cores import usable_cores
from pyonednn.base.isa import Isa
from pyonednn.values.engine import Engine

SUMMARY = "show the CPU, its instruction sets and the threads"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It has only those that all commands share."""


def execute(options: argparse.Namespace, engine: Engine) -> int:
    cpu = engine.cpu
    caches = {"l1": cpu.l1, "l2": cpu.l2, "l3": cpu.l3}
    isas = [isa for isa in Isa if not isa.features & ~cpu.features]
    denial = _native.why_code_is_denied()
    in_use = None if denial else engine.isa
    if options.json:
        facts = {"cpu": cpu.name, "cache_bytes": caches, "isas": isas, "isa": in_use}
        print(json.dumps(facts | {"cores": usable_cores(), "threads": engine.threads}, indent=2))
        return 0
    fallback = f"none, so the NumPy reference runs: {denial or 'the CPU lacks sse41'}"
    lines = {
        "CPU": cpu.name,
        "Caches": ", ".join(f"{name.upper()} {size >> 10} KiB" for name, size in caches.items()),
        "ISAs": " ".join(isas) or "none",
        "In use": in_use or fallback,
        "Threads": f"{engine.threads}; usable cores: {usable_cores()}",
    }
    if in_use is Isa.avx512_core_amx and (amx_denial := engine._request_amx()):
        lines["In use"] = f"{in_use}, but without its tiles: {amx_denial}"
    print(*(f"{title:9}{text}" for title, text in lines.items()), sep="\n")
    return 0
