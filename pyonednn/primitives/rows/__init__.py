"""Softmax, layer normalization and reductions: the primitives that fold rows."""
