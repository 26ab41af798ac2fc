"""Shows what a change does to plans and machine code: `python -m benchmarks.replay REVISION`."""
