"""From a file to ONNX's messages, and from their tensors to arrays."""
