"""Softmax, normalizations and reductions: the primitives that fold rows."""
