"""The immutable values that a request is made of, and the tensors that they describe."""
