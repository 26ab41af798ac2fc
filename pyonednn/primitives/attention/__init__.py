"""Scaled dot-product attention."""

from pyonednn.primitives.attention.forward import Attention

__all__ = ["Attention"]
