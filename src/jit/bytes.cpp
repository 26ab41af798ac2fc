#include "jit/bytes.hpp"

namespace pyonednn {

void max_bytes(Emitter& e, const Vec& d, const Elements& elements) {
  const bool vex = e.has(Feature::avx);
  const auto raise_to = [&](const Source& other) {
    if (elements.type == DataType::u8) {
      vex ? e.vpmaxub(d, d, other) : e.pmaxub(d, other);
    } else {
      vex ? e.vpmaxsb(d, d, other) : e.pmaxsb(d, other);
    }
  };
  if (elements.adjacent && elements.count == e.vector_bytes()) {
    return e.with_operand(e.ptr[elements.at(0)], raise_to);
  }
  const auto loaded = e.vec();
  load_raw(e, loaded, elements);
  raise_to(loaded);
}

void limit_bytes(Emitter& e, const Vec& v, const Source& bound) {
  e.with_operand(bound, [&](const Source& safe) {
    e.has(Feature::avx) ? e.vpminub(v, v, safe) : e.pminub(v, safe);
  });
}

ByteInterleaver::ByteInterleaver(Emitter& e) : e_(e), spread_(e.vec()) {
  require(e.has(Feature::avx512), "only AVX-512 merges bytes under a mask");
  std::vector<uint8_t> lane_of_byte(e.vector_bytes());
  for (size_t byte = 0; byte < lane_of_byte.size(); ++byte) lane_of_byte[byte] = byte / 4;
  e.move(spread_, e.constant(std::as_bytes(std::span(lane_of_byte))));
  const auto bits = e.gpr();
  for (int byte = 1; byte < 4; ++byte) {
    e.mov(bits, 0x1111111111111111ULL << byte);
    e.kmovq(later_bytes_.emplace_back(e.opmask()), bits);
  }
}

// A shuffle stays within 16 bytes, but repeating those throughout a vector is a mere load.
void ByteInterleaver::load(const Vec& d, std::span<const Location> starts) const {
  const auto repeated = e_.vec();
  for (size_t byte = 0; byte < starts.size(); ++byte) {
    e_.vbroadcasti32x4(Xbyak::Zmm(repeated.getIdx()), e_.ptr[starts[byte]]);
    if (byte == 0) {
      e_.vpshufb(d, repeated, spread_);
    } else {
      const Xbyak::Opmask& mask = later_bytes_.at(byte - 1);
      e_.vpshufb(d | mask, repeated, spread_);
    }
  }
}

void mark_unsafe_pairs(Emitter& e, const Vec& d, const Vec& weights) {
  require(!e.has(Feature::avx512), "AVX-512 compares into masks");
  const bool vex = e.has(Feature::avx);
  const auto limit = e.splat_bits(0x00800080);
  e.move(d, e.splat_bits(0x01010101));
  vex ? e.vpmaddubsw(d, d, weights) : e.pmaddubsw(d, weights);
  vex ? e.vpabsw(d, d) : e.pabsw(d, d);
  vex ? e.vpcmpgtw(d, d, limit) : e.pcmpgtw(d, limit);
}

// The larger of those two sums is half of sum(|w|) + |sum(w)|.
void mark_unsafe_couples(Emitter& e, const Vec& d, const Location& first, const Location& second) {
  require(!e.has(Feature::avx512), "AVX-512 compares into masks");
  const bool vex = e.has(Feature::avx);
  const auto ones = e.splat_bits(0x01010101);
  const auto sum = e.vec();
  const auto magnitude = e.vec();
  e.zero(sum);
  e.zero(magnitude);
  for (const Location& term : {first, second}) {
    const auto weights = e.vec();
    const auto pairs = e.vec();
    e.move(weights, e.ptr[term]);
    e.move(pairs, ones);
    e.byte_products(pairs, pairs, weights);
    e.add_s16(sum, sum, pairs);
    vex ? e.vpabsb(weights, weights) : e.pabsb(weights, weights);
    e.byte_products(weights, weights, ones);
    e.add_s16(magnitude, magnitude, weights);
  }
  const auto limit = e.splat_bits(0x01000100);
  vex ? e.vpabsw(sum, sum) : e.pabsw(sum, sum);
  e.add_s16(sum, sum, magnitude);
  vex ? e.vpcmpgtw(sum, sum, limit) : e.pcmpgtw(sum, limit);
  e.or_bits(d, d, sum);
}

void jump_if_any(Emitter& e, const Vec& v, const Source& bits, const Xbyak::Label& target) {
  require(!e.has(Feature::avx512), "AVX-512 tests into masks");
  e.with_operand(bits, [&](const Source& safe) {
    e.has(Feature::avx) ? e.vptest(v, safe) : e.ptest(v, safe);
  });
  e.jnz(target);
}

}  // namespace pyonednn
