"""Writes measured costs as Python, ready for pyonednn/base/tuning.py."""

import dataclasses
import json
from collections.abc import Mapping

from pyonednn.base.tuning import Tuning

_DIGITS = 3


def literal(name: str, measured: Mapping[str, float], in_force: Tuning) -> str:
    """A field that was not measured, or that came out negative or NaN, keeps its value."""
    rows = [(f"name={json.dumps(name)},", f"in force: {in_force.name}")]
    for field, old in dataclasses.asdict(in_force).items():
        if measured.get(field, 0) > 0:
            rounded = float(f"{measured[field]:.{_DIGITS}g}")
            rows.append((f"{field}={rounded:g},", f"{old:g}"))
        elif field != "name":
            why = "lost in noise" if field in measured else "not measured"
            rows.append((f"{field}={old:g},", why))
    width = max(len(code) for code, _ in rows)
    return "\n".join(["Tuning(", *(f"    {code:{width}}  # {note}" for code, note in rows), ")"])
