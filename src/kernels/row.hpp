// Folds each row to one value:
//
//   dst[group, row] = epilogue(fold over terms of steps(src[group, row, term]))
//
// This is every reduction, and the statistics of a softmax, a normalization or a quantization.
//
// A float sum or product has one order on every ISA and in either direction. Term i goes to lane
// i % 16. In each block of 16 * `chain` terms, each lane takes its terms in turn. Those chains are
// then joined in pairs, the pairs in pairs, and so on, over all the blocks. So the fold of a long
// row can be cut at any power of two of blocks, and finished by a call whose `chain` is 1.
#pragma once

#include "epilogue/epilogue.hpp"

namespace pyonednn {

// `max` and `min` ignore NaN and never give -0; integers that no step has converted stay exact.
// `range` gives both, as pixels 0 and 1 of dst, but there a NaN makes the first, the min, NaN.
// `exact_sum` is in s64, of integers or of whole numbers that steps have made of bytes. It is then
// rounded to f32, or saturated to s32 if dst is an integer and the epilogue has no steps.
PYONEDNN_ENUM(RowFold, sum, product, max, min, range, exact_sum)

// They shape a result's bits.
constexpr int row_lanes = 16;
constexpr int row_chain = 64;

// Words: `groups`, `rows`, `terms` (below 2^31), `divisor` if it divides, and those of the operands
// and the epilogue.
//
// Every operand takes a group as its row. For src and the steps, terms are channels and rows are
// pixels, or with `across` the other way round. For the rest, rows are channels.
struct RowConf {
  IsaFeatures isa = 0;
  RowFold fold = RowFold::sum;
  bool across = false;  // A vector holds one term of several rows. An s32 `exact_sum` needs that.
  // Longest first, as for a tiling. Unless `across`: 1, 2 or 4 rows, of at most four vectors in
  // all.
  std::vector<int> row_pieces;
  std::vector<int> tails;  // what `terms` % 16 can be, descending and without 0; unless `across`
  int chain = row_chain;   // a power of two
  bool divides = false;    // the result, by `divisor`
  OperandConf src;
  decltype(EpilogueConf::steps) steps;
  std::optional<OperandConf> zero_point;  // s32, taken from each term of an `exact_sum`
  EpilogueConf epilogue;
  PYONEDNN_FIELDS(isa, fold, across, row_pieces, tails, chain, divides, src, steps, zero_point,
                  epilogue);

  Words words() const;
  Code generate() const;
};

}  // namespace pyonednn
