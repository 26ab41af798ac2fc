// Depthwise convolution:
//
//   dst[row, pixel, channel] = epilogue(sum over taps of A[row, pixel, channel] * B[channel])
//
// Channels lie along the vector, so nothing is broadcast. With Dot::s16 the taps go two at a time:
// their words are interleaved, which makes a pair of vectors from one vector of each tap. With
// Dot::u8s8 they go up to four at a time. A band holds the dot product's type, but a source that is
// read in place is f32 or u8, which Dot::s16 widens as it loads. Pixels of a tile that need the
// same taps of A share the loads and the interleaving.
#pragma once

#include "kernels/tiling.hpp"
#include "kernels/windows.hpp"

namespace pyonednn {

// Words: `b`, and those of the windows, the tiling, the taps and the epilogue. Strides are in
// bytes. For each vector of channels, or with Dot::s16 each two, B holds the weights of every
// product in turn, in the order of `interleave_words`.
struct DepthwiseConf {
  IsaFeatures isa = 0;
  Dot dot = Dot::f32;
  TilingConf tiling;
  int tap_levels = 0;
  std::vector<std::vector<Tap>> products;  // unrolled
  WindowsConf windows;
  int b_channel = 0;
  EpilogueConf epilogue;
  PYONEDNN_FIELDS(isa, dot, tiling, tap_levels, products, windows, b_channel, epilogue);

  Words words() const;
  Code generate() const;
};

}  // namespace pyonednn
