"""From a model to the nodes of a plan. No pass sees an engine.

Once for a model: `import_model`, then `split`. For each segment: `simplify`. For each of its plans:
`specialize`, then `fuse`.
"""

from pyonednn.onnx.passes.folding import decisive_inputs
from pyonednn.onnx.passes.fusion import fuse
from pyonednn.onnx.passes.importing import import_model
from pyonednn.onnx.passes.simplifying import simplify
from pyonednn.onnx.passes.specializing import MOST_SIZES, specialize
from pyonednn.onnx.passes.splitting import split, unreproducible

__all__ = [
    "MOST_SIZES",
    "decisive_inputs",
    "fuse",
    "import_model",
    "simplify",
    "specialize",
    "split",
    "unreproducible",
]
