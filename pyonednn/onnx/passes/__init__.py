"""From a model to the nodes of a plan. No pass sees an engine.

Once for a model: `import_model`, then `simplify`. For each plan: `specialize`, then `fuse`.
"""

from pyonednn.onnx.passes.folding import parameter_inputs
from pyonednn.onnx.passes.fusion import fuse
from pyonednn.onnx.passes.importing import import_model
from pyonednn.onnx.passes.simplifying import simplify
from pyonednn.onnx.passes.specializing import specialize

__all__ = ["fuse", "import_model", "parameter_inputs", "simplify", "specialize"]
