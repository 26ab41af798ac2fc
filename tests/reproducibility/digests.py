"""Ties the bits of seeded primitives and models to `NUMERICS_VERSION`. `make digests` runs this."""

import functools
import hashlib
import json
import sys
from pathlib import Path

import numpy as np

import pyonednn as dnn
from reproducibility import models, primitives
from reproducibility.values import StableGenerator

FILE = Path(__file__).with_suffix(".json")


def run_model(name, rng, engine):
    session = dnn.onnx.Session(models.model_of(name), engine)
    return session.run(None, {"x": rng.floats(2, *models.sample_dims(name))})[0]


CASES = primitives.CASES | {name: functools.partial(run_model, name) for name in models.MODELS}


def digest(name, engine):
    result = CASES[name](StableGenerator(name), engine)
    # The bits of a NaN are not promised, and a flat result would hide a change.
    assert np.isfinite(result.astype(float)).all(), name
    assert len(np.unique(result)) > 1, name
    return hashlib.sha256(result.tobytes()).hexdigest()[:16]


def renew(path, digests):
    """New cases are free. A changed digest needs a higher version."""
    old = json.loads(path.read_text()) if path.exists() else {"version": 0, "digests": {}}
    changed = [name for name, new in digests.items() if old["digests"].get(name, new) != new]
    if changed and old["version"] >= dnn.NUMERICS_VERSION:
        sys.exit(f"Raise NUMERICS_VERSION first, since these have changed: {', '.join(changed)}")
    record = {"version": dnn.NUMERICS_VERSION, "digests": digests}
    path.write_text(json.dumps(record, indent=2, sort_keys=True) + "\n")


if __name__ == "__main__":
    renew(FILE, {name: digest(name, dnn.Engine()) for name in CASES})
