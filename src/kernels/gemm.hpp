// The batch-reduce GEMM:
//
//   dst[row, pixel, channel] = epilogue(sum over taps and terms of A[row, pixel] . B[channel])
//
// Each output is one chain of terms, in the order of the taps, from zero or from `start`.
// A term takes one 32-bit lane of A, broadcast, against whole vectors of B. Padding is not its
// concern: every tap that it is given is read, and so is all of B's last vector. With
// Dot::safe_u8s8, each tap of B is a segment as stagger.hpp leaves it.
#pragma once

#include "kernels/tiling.hpp"

namespace pyonednn {

// Words: `a`, `a_row`, `b`, `prefetch`, `prefetch_stride`, and those of the operands, the tiling,
// the taps and the epilogue. Strides are in bytes.
struct GemmConf {
  IsaFeatures isa = 0;
  Dot dot = Dot::f32;
  TilingConf tiling;
  int tap_levels = 0;
  int terms = 0;  // in each tap; 0 leaves them to the words `term_groups` and `odd_terms`
  int a_pixel = 0;
  int a_term = 4;
  int b_term = 0;
  int b_vector = 0;  // from one vector of channels to the next
  // The lines of the next tile's B to fetch for every `gemm_unroll` terms, or every couple. They
  // start `prefetch` bytes beyond this tile's, and move on by `prefetch_stride`.
  int prefetches = 0;
  // Sums to go on from, so that a reduction in parts is the same chain as a whole one.
  std::optional<OperandConf> start;
  EpilogueConf epilogue;
  PYONEDNN_FIELDS(isa, dot, tiling, tap_levels, terms, a_pixel, a_term, b_term, b_vector,
                  prefetches, start, epilogue);

  Words words() const;
  Code generate() const;
};

constexpr int gemm_unroll = 4;  // the terms in a group

}  // namespace pyonednn
