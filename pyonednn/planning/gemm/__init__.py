"""The one GEMM, which every product calls: its weights, arithmetic, kernels and stage."""
