// The batch-reduce GEMM of gemm.hpp, on AMX tiles. B has the same layout.
//
// A block is two strips of up to 16 pixels by up to 32 channels. Its sums go to the stack, and from
// there through the epilogue a slice at a time, between the next block's multiplications. Tiles are
// shaped to the strips, so no pixel outside them is read.
//
// A call configures the tiles on entry and releases them on exit: it trusts no earlier state, and
// leaves none.
#pragma once

#include "kernels/tiling.hpp"

namespace pyonednn {

// Words: `a`, `a_row`, `b`, and those of the tiling, the taps and the epilogue. Strides are in
// bytes.
struct AmxGemmConf {
  IsaFeatures isa = 0;
  DataType a_type = DataType::u8;  // u8, s8 or bf16
  TilingConf tiling;
  bool pairs_rows = false;  // the strips are in two rows, not the halves of a piece of pixels
  int tap_levels = 0;
  int terms = 0;       // in each tap
  int tile_terms = 0;  // in each multiplication; divides `terms`
  int slice = 0;       // pixels to finish after each multiplication
  int a_pixel = 0;
  int b_vector = 0;
  EpilogueConf epilogue;
  PYONEDNN_FIELDS(isa, a_type, tiling, pairs_rows, tap_levels, terms, tile_terms, slice, a_pixel,
                  b_vector, epilogue);

  Words words() const;
  Code generate() const;
};

}  // namespace pyonednn
