"""What ONNX Runtime's extension module holds."""

from pyonednn.onnx import NodeArg as NodeArg
from pyonednn.ort.environment import *
from pyonednn.ort.errors import *
from pyonednn.ort.options import *
from pyonednn.ort.session import ModelMetadata as ModelMetadata
