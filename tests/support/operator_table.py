"""Generates the manual's table of operators. `python -m support.operator_table` rewrites it."""

import re
from pathlib import Path

import onnx

from pyonednn.onnx.operators import OPERATORS
from pyonednn.onnx.operators.borrowed import reference_for

PAGE = Path(__file__).parents[2] / "docs/onnx.md"
