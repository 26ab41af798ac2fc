"""Both gradients of a convolution."""
