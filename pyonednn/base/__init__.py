"""What knows nothing of tensors: errors, integers, parsing, buffers and the CPU."""
