"""Races pyonednn against its peers and prints Markdown tables. See README.md for the method."""

import os

# Set before NumPy loads: OpenBLAS's idle threads spin, and would slow one side only.
os.environ["OPENBLAS_NUM_THREADS"] = "1"
