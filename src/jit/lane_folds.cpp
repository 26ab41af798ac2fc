#include "jit/lane_folds.hpp"

#include <algorithm>
#include <bit>

namespace pyonednn {
namespace {

constexpr int quarter_bytes = 16;
constexpr int quarter_lanes = 4;
constexpr uint8_t even_lanes = 0b10'00'10'00;
constexpr uint8_t odd_lanes = 0b11'01'11'01;
constexpr uint8_t swapped_neighbours = 0b10'11'00'01;

// In each 16 bytes, `a` gets its own two pairs joined, and then those of b.
void join_pairs(Emitter& e, const Vec& a, const Vec& b, const Join& join) {
  const auto odd = e.vec();
  if (e.has(Feature::avx)) {
    e.vshufps(odd, a, b, odd_lanes);
    e.vshufps(a, a, b, even_lanes);
  } else {
    e.move(odd, a);
    e.shufps(odd, b, odd_lanes);
    e.shufps(a, b, even_lanes);
  }
  join(a, odd);
}

// Into the first 16 bytes.
void join_quarters(Emitter& e, const Vec& v, const Join& join) {
  if (e.vector_bytes() == quarter_bytes) return;
  const auto other = e.vec();
  if (e.has(Feature::avx512)) {
    const Xbyak::Zmm whole(v.getIdx());
    e.vshuff32x4(Xbyak::Zmm(other.getIdx()), whole, whole, swapped_neighbours);
    join(v, other);
    e.vextracti32x8(Xbyak::Ymm(other.getIdx()), whole, 1);
  } else {
    e.vextracti128(Emitter::low(other, quarter_bytes), Xbyak::Ymm(v.getIdx()), 1);
  }
  join(v, other);
}

}  // namespace

// Shuffles are cheap only within 16 bytes. So the first two levels leave one lane of each quarter
// to each vector, and all the vectors cross between quarters together.
void fold_lanes(Emitter& e, Vecs vectors, int length, const Join& join) {
  const size_t count = vectors.size();
  require(std::has_single_bit(count) && count <= quarter_lanes, "lanes fold in 1, 2 or 4 vectors");
  const Vec& first = vectors[0];
  join_pairs(e, first, vectors[1 % count], join);
  if (count == quarter_lanes) join_pairs(e, vectors[2], vectors[3], join);
  join_pairs(e, first, vectors[2 % count], join);
  join_quarters(e, first, join);
  for (int joined = e.lanes(); joined < length; joined *= 2) join_pairs(e, first, first, join);
}

void fill_lanes(Emitter& e, const Vec& v, int count, uint32_t bits) {
  const auto in_two_parts = [&](uint32_t front, uint32_t back) {
    std::vector<uint32_t> lanes(e.lanes(), back);
    std::fill_n(lanes.begin(), count, front);
    return e.constant(std::as_bytes(std::span(lanes)));
  };
  if (count == e.lanes()) return;
  e.and_bits(v, v, in_two_parts(~0U, 0));
  if (bits != 0) e.or_bits(v, v, in_two_parts(0, bits));
}

}  // namespace pyonednn
