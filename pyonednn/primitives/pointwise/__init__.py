"""The primitives that are a load and the epilogue, and what Reorder shares with them."""
