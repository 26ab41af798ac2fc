"""The primitives that blend neighbours along an axis, to change its size."""
