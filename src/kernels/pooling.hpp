// Pooling:
//
//   dst[row, pixel, channel] = epilogue(max over taps of (src[row, pixel, channel] - zp) * scale)
//   dst[row, pixel, channel] = epilogue(mean over taps of (src[row, pixel, channel] - zp) * scale)
//
// A mean is scaled once, after its division. Integers are summed exactly, and floats in blocks that
// a tree joins, so the bits are the same on every ISA. One kernel serves any window of fewer than
// 2^31 taps. Padding is not its concern: every tap that it is given is read, in order.
#pragma once

#include "kernels/tiling.hpp"

namespace pyonednn {

// `mean` divides the sum by the number of taps, and `padded_mean` by the word `volume`, which is no
// less. `max_of_bytes` fills each vector with bytes and stores them as they are, so it takes an
// epilogue that does nothing else.
PYONEDNN_ENUM(Fold, max, max_of_bytes, mean, padded_mean)

// Words: `window_row`, `volume` if the fold needs it, and those of the tiling, the taps of
// `window`, the operands and the epilogue. Taps and rows both move a window by bytes, which src
// takes as its row: so `src_row` is 1, and `window_row` is the stride of a row.
struct PoolingConf {
  IsaFeatures isa = 0;
  Fold fold = Fold::max;
  TilingConf tiling;
  int tap_levels = 0;
  OperandConf src;
  std::optional<OperandConf> zero_point;  // at most per channel, like the scale
  std::optional<OperandConf> scale;
  EpilogueConf epilogue;
  PYONEDNN_FIELDS(isa, fold, tiling, tap_levels, src, zero_point, scale, epilogue);

  Words words() const;
  Code generate() const;
};

}  // namespace pyonednn
