"""From a graph to its answers.

`compiling` makes a `plan`: `placement` and `stacking` find where tensors lie, and `calls` and
`steps` what computes them. A `segment` keeps plans in a `plan_cache`, and a `routine` runs several
segments in turn. A `session` has one or the other, and lends each run one of its `arenas`, which is
part of the run's `frame`.
"""
