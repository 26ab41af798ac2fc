"""Measures a `Tuning` on the CPU at hand, through the real kernels and executor."""
