// Sums that are too long for one register in each lane. Both kinds live in a buffer that the caller
// lends, and take the same list of registers at every step.
#pragma once

#include "jit/emitter.hpp"

namespace pyonednn {

using Vecs = std::span<const Scoped<Vec>>;
// a = a op b
using Join = std::function<void(const Vec& a, const Vec& b)>;

// Joins the f32 sums of a sequence of blocks in pairs, then the pairs in pairs, and so on; one
// without a partner moves up as it is. The error so grows with the logarithm of the length, and
// the order depends on nothing but a block's index.
//
// Level i of the buffer holds a finished subtree of 2^i blocks whenever bit i of their count is
// set.
class SumTree {
 public:
  static int bytes_for(const Emitter& e, int vectors, int levels) {
    return levels * vectors * e.vector_bytes();
  }
  SumTree(Emitter& e, const Gpr& buffer);
  // For a commutative operation other than addition.
  SumTree(Emitter& e, const Gpr& buffer, Join join)
      : e_(e), buffer_(buffer), join_(std::move(join)) {}

  // Takes in the sums of the block that has `earlier` blocks before it. Overwrites both arguments.
  void add(Vecs sums, const Gpr& earlier);
  // The same for the last block, which may be empty: `sums` become the totals.
  void finish(Vecs sums, const Gpr& earlier);

 private:
  void join(Vecs sums, const Gpr& level);

  Emitter& e_;
  Gpr buffer_;
  Join join_;
};

// Exact s64 totals of s32 lanes.
class WideTotals {
 public:
  static int bytes_for(const Emitter& e, int vectors) { return 3 * vectors * e.vector_bytes(); }
  // Clears the totals.
  WideTotals(Emitter& e, const Gpr& buffer, int vectors);

  void add(Vecs terms);
  // values = f32(f64(total - values * count) / f64(divisor)). Clears the totals again.
  void take_means(Vecs values, const Gpr& count, const Source& divisor);
  // The same without the division, saturated to s32.
  void take_sums(Vecs values, const Gpr& count);

 private:
  using Narrowing = std::function<void(const Location& value, const Gpr& total)>;
  void take(Vecs values, const Gpr& count, const Narrowing& store);
  Location narrow(size_t vector) const;

  Emitter& e_;
  Gpr totals_;
  int vectors_;  // The buffer ends with room for so many vectors of 32-bit lanes.
};

}  // namespace pyonednn
