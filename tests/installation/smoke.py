"""Run by an installed package: checks the samples' pickled primitives, and prints what ran."""

import json
import pickle
import sys
from pathlib import Path

import pyonednn as dnn
from support.samples import SAMPLES

if __name__ == "__main__":
    primitives, answers = pickle.loads(Path(sys.argv[1]).read_bytes())
    for name, primitive in primitives.items():
        SAMPLES[name].check(primitive, answers[name])
    ran = {name: primitive.pd.impl_info for name, primitive in primitives.items()}
    print(json.dumps({"package": dnn.__file__, "isa": dnn.Engine().isa, "ran": ran}))
