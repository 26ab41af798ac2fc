"""The transpose of a convolution, which is both a deconvolution and the gradient of a source.

Its axes are those of the convolution that it transposes, so it writes their `input` and reads
their `output`. It runs as one convolution of stride 1 for each phase of the stride.
"""
