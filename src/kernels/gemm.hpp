// The batch-reduce GEMM:
//
//   dst[row, pixel, channel] = epilogue(sum over taps and steps of A[row, pixel] . B[channel])
//
// A step takes one 32-bit lane of A, broadcast, against whole vectors of B. Padding is not its
// concern: every tap that it is given is read, and so is all of B's last vector. With
// Dot::safe_u8s8, each tap of B is a run as stagger.hpp leaves it.
#pragma once

#include "kernels/tiling.hpp"

namespace pyonednn {

// Words: `a`, `a_row`, `b`, `prefetch`, `prefetch_step`, and those of the tiling, the taps and the
// epilogue. Strides are in bytes.
struct GemmConf {
  IsaFeatures isa = 0;
  Dot dot = Dot::f32;
  TilingConf tiling;
  int tap_levels = 0;
  int steps = 0;  // in each tap
  int a_pixel = 0;
  int a_step = 4;
  int b_step = 0;
  int b_vector = 0;  // from one vector of channels to the next
  // Whether to fetch the B of the next tile of channels meanwhile: from `prefetch` bytes beyond
  // this one's, and `prefetch_step` further for every `gemm_unroll` steps.
  bool prefetches = false;
  EpilogueConf epilogue;
  PYONEDNN_FIELDS(isa, dot, tiling, tap_levels, steps, a_pixel, a_step, b_step, b_vector,
                  prefetches, epilogue);

  Words words() const;
  Code generate() const;
};

constexpr int gemm_unroll = 4;

}  // namespace pyonednn
