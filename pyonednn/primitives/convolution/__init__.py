"""Convolution: the problem, the weight layouts, and one module for each implementation."""
