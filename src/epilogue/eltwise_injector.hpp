// The step that applies a function to each value of a tile.
#pragma once

#include "epilogue/tile.hpp"

namespace pyonednn {

// `softmax_exp` is no post-op: only planners use it.
PYONEDNN_ENUM(EltwiseAlgorithm, relu, linear, clip, clip_v2, abs, square, sqrt, round, hardsigmoid,
              hardswish, elu, tanh, exp, log, logistic, pow, swish, soft_relu, mish, gelu_erf,
              gelu_tanh, erf, sin, cos, atan, softmax_exp)

struct EltwiseStep {
  EltwiseAlgorithm algorithm = EltwiseAlgorithm::relu;
  float alpha = 0;
  float beta = 0;
  PYONEDNN_FIELDS(algorithm, alpha, beta);

  void add_words(Words& /*words*/) const {}
};

void inject(Emitter& e, const EltwiseStep& step, Tile& tile);

}  // namespace pyonednn
