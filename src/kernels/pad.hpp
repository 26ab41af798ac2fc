// Copies a band of the source into scratch, in the form that a dot product wants:
//
//   band[row, column, channel] = widen(inside ? src[row, column, channel] : zero_point) - offset
//
// Inside are the rows in [top, bottom) and the columns in [left, right). The address of src is that
// of the band's corner, which may lie outside the tensor. Stores are whole vectors, in rising
// order, so the band needs one vector of slack behind it.
#pragma once

#include <optional>

#include "epilogue/operand.hpp"

namespace pyonednn {

// Words: `band`, `band_row`, `rows`, `columns`, `channels`, `top`, `bottom`, `left`, `right`, and
// the operands'. Absent operands are zero; the others have the band's element size.
struct PadConf {
  IsaFeatures isa = 0;
  OperandConf src;
  std::optional<OperandConf> zero_point;
  std::optional<OperandConf> offset;
  int element_size = 0;
  int band_pixel = 0;               // in bytes, like `band_row`
  std::vector<int> channel_pieces;  // as in TilingConf
  // Pixels touch, in src as in the band, and no operand is per channel: a row is copied as one
  // piece.
  bool dense = false;
  PYONEDNN_FIELDS(isa, src, zero_point, offset, element_size, band_pixel, channel_pieces, dense);

  Words words() const;
  Code generate() const;
};

}  // namespace pyonednn
