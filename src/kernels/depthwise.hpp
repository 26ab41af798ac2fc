// Depthwise convolution:
//
//   dst[row, pixel, channel] = epilogue(sum over taps of A[row, pixel, channel] * B[channel])
//
// Channels lie along the vector, so nothing is broadcast. With Dot::s16 the taps go two at a time:
// their words are interleaved, which makes a pair of vectors from one vector of each tap. With
// Dot::u8s8 they go up to four at a time, and make one vector. Pixels of a tile that need the same
// taps of A share the loads and the interleaving.
#pragma once

#include "kernels/tiling.hpp"

namespace pyonednn {

// Words: `a`, `a_row`, `b`, and those of the tiling, the taps and the epilogue. Strides are in
// bytes. A is read for whole vectors of sums. For each such load, B holds the weights of every
// product in turn: one vector, or with Dot::s16 two, in the order of `interleave_words`.
struct DepthwiseConf {
  IsaFeatures isa = 0;
  Dot dot = Dot::f32;
  TilingConf tiling;
  int tap_levels = 0;
  std::vector<std::vector<int>> products;  // unrolled: for each, the offsets in A of its taps
  int a_pixel = 0;
  int b_channel = 0;
  EpilogueConf epilogue;
  PYONEDNN_FIELDS(isa, dot, tiling, tap_levels, products, a_pixel, b_channel, epilogue);

  Words words() const;
  Code generate() const;
};

}  // namespace pyonednn
