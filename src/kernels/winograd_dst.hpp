// Takes one row of tiles back from Winograd's domain, and through the epilogue:
//
//   dst[tile] = epilogue(sum over parts of
//                        matrix * m[part, tile, :, :] * transpose(matrix) * factor >> shift)
//
// All of it is s32 and wraps. Whole tiles and vectors of m are read, but only `rows` x `pixels` x
// `channels` results are finished.
#pragma once

#include "epilogue/epilogue.hpp"
#include "kernels/grid_transform.hpp"

namespace pyonednn {

// Words: `rows`, `pixels`, `channels`, `parts`, the address `m`, its strides in bytes `m_part`,
// `m_tile`, `m_row` and `m_column`, and those of the epilogue.
struct WinogradDstConf {
  IsaFeatures isa = 0;
  Matrix matrix;
  int factor = 1;
  int shift = 0;
  std::vector<int> channel_pieces;  // as in TilingConf
  EpilogueConf epilogue;
  PYONEDNN_FIELDS(isa, matrix, factor, shift, channel_pieces, epilogue);

  Words words() const;
  Code generate() const;
};

}  // namespace pyonednn
