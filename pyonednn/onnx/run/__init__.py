"""From a graph to its answers.

`compiling` makes a `plan`: `placement` and `stacking` find where tensors lie, and `calls` and
`steps` what computes them. A `session` keeps plans in a `plan_cache`, and lends each run one of
its `arenas`, which is part of the run's `frame`.
"""
