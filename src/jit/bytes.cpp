#include "jit/bytes.hpp"

namespace pyonednn {
namespace {

constexpr int table_entries = 256;
constexpr int row_bytes = 16;

Xbyak::Zmm whole(const Vec& v) { return Xbyak::Zmm(v.getIdx()); }

// Repeats 16 bytes throughout d, which is a mere load.
void load_row(Emitter& e, const Vec& d, const Location& row) {
  if (e.has(Feature::avx512)) {
    e.vbroadcasti32x4(whole(d), e.ptr[row]);
  } else if (e.has(Feature::avx2)) {
    e.vbroadcasti128(Xbyak::Ymm(d.getIdx()), e.ptr[row]);
  } else {
    e.move(d, e.ptr[row]);
  }
}

void shuffle_bytes(Emitter& e, const Vec& v, const Vec& indices) {
  e.has(Feature::avx) ? e.vpshufb(v, v, indices) : e.pshufb(v, indices);
}

// A shuffle looks up 16 entries, and gives 0 for a negative index. So if the index falls by 16 from
// row to row, and each row holds its XOR with the one before, the results XOR to the wanted entry.
// Eight such rows hold the table's upper half, and eight more the XOR of its two halves.
void look_up_by_rows(Emitter& e, const Vec& v, const Location& rows) {
  constexpr int half = table_entries / 2;
  const auto index = e.vec();
  const auto found = e.vec();
  const auto sums = e.vecs(2);
  e.and_bits(index, v, e.splat_bits(0x7f7f7f7f));
  for (int row = 0; row < half; row += row_bytes) {
    if (row > 0) e.sub_integers(index, index, e.splat_bits(0x10101010), 1);
    for (int part = 0; part < 2; ++part) {
      const Vec& d = row == 0 ? sums[part] : found;
      load_row(e, d, rows + (part * half + row));
      shuffle_bytes(e, d, index);
      if (row > 0) e.xor_bits(sums[part], sums[part], found);
    }
  }
  const Vec& is_lower = found;
  e.move(is_lower, e.splat_bits(0xffffffff));
  shuffle_bytes(e, is_lower, v);
  e.and_bits(sums[1], sums[1], is_lower);
  e.xor_bits(v, sums[0], sums[1]);
}

// A permutation of two registers looks up half of the table.
void look_up_by_halves(Emitter& e, std::span<const Vec> values, const Location& table) {
  const auto parts = e.vecs(4);
  for (size_t i = 0; i < parts.size(); ++i) e.move(parts[i], e.ptr[table + i * e.vector_bytes()]);
  const auto upper = e.opmask();
  const auto lower = e.opmask();
  for (const Vec& v : values) {
    e.vpmovb2m(upper, v);
    e.knotq(lower, upper);
    e.vpermi2b(v | static_cast<const Xbyak::Opmask&>(upper), parts[2], parts[3]);
    e.vpermi2b(v | static_cast<const Xbyak::Opmask&>(lower), parts[0], parts[1]);
  }
}

}  // namespace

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

void look_up_bytes(Emitter& e, std::span<const Vec> values, const Location& table) {
  if (e.has(Feature::avx512_vbmi)) return look_up_by_halves(e, values, table);
  for (const Vec& v : values) look_up_by_rows(e, v, table + table_entries);
}

ByteInterleaver::ByteInterleaver(Emitter& e)
    : e_(e), orders_(e.vecs(e.has(Feature::avx512_vbmi) ? 2 : 1)) {
  require(e.has(Feature::avx512), "only AVX-512 merges bytes under a mask");
  const int place_bytes = vectors() == 2 ? 2 * e.lanes() : 0;
  std::vector<uint8_t> origins(e.vector_bytes());
  for (int vector = 0; vector < vectors(); ++vector) {
    for (int byte = 0; byte < e.vector_bytes(); ++byte) {
      origins[byte] = byte % 4 * place_bytes + vector * e.lanes() + byte / 4;
    }
    e.move(orders_[vector], e.constant(std::as_bytes(std::span(origins))));
  }
  for (int byte = 1; vectors() == 1 && byte < 4; ++byte) {
    const uint64_t bits = 0x1111111111111111ULL << byte;
    e.kmovq(later_bytes_.emplace_back(e.opmask()), e.constant(std::as_bytes(std::span(&bits, 1))));
  }
}

void ByteInterleaver::load(int places, const Starts& start, int count, const Use& use) const {
  vectors() == 2 ? permute(places, start, count, use) : shuffle(places, start, count, use);
}

// Each place fills half a register, and VBMI permutes the bytes of one or two.
void ByteInterleaver::permute(int places, const Starts& start, int count, const Use& use) const {
  const auto pairs = e_.vecs(2);
  const auto spare = e_.vec();
  for (int place = 0; place < places; ++place) {
    const Xbyak::Zmm pair = whole(pairs[place / 2]);
    const Elements bytes = Elements::from(start(place), DataType::u8, count);
    if (place % 2 == 0) {
      load_raw(e_, pair, bytes);
    } else if (count == 2 * e_.lanes()) {
      e_.vinserti64x4(pair, pair, e_.ptr[bytes.at(0)], 1);
    } else {
      load_raw(e_, spare, bytes);
      e_.vinserti64x4(pair, pair, Xbyak::Ymm(spare.getIdx()), 1);
    }
  }
  for (int vector = 0, last = e_.vectors_for(count) - 1; vector <= last; ++vector) {
    const Vec& lanes = vector == last ? pairs[0] : spare;
    if (places <= 2) {
      e_.vpermb(lanes, orders_[vector], pairs[0]);
    } else {
      e_.move(lanes, pairs[0]);
      e_.vpermt2b(lanes, orders_[vector], pairs[1]);
    }
    use(vector, lanes);
  }
}

// A shuffle stays within 16 bytes, so those are repeated throughout a vector.
void ByteInterleaver::shuffle(int places, const Starts& start, int count, const Use& use) const {
  const auto lanes = e_.vec();
  const auto repeated = e_.vec();
  for (int place = 0; place < places; ++place) {
    if (count == row_bytes) {
      load_row(e_, repeated, start(place));
    } else {
      load_raw(e_, repeated, Elements::from(start(place), DataType::u8, count));
      e_.vshufi32x4(whole(repeated), whole(repeated), whole(repeated), 0);
    }
    const Vec& d = lanes;
    e_.vpshufb(place == 0 ? d : d | static_cast<const Xbyak::Opmask&>(later_bytes_.at(place - 1)),
               repeated, orders_[0]);
  }
  use(0, lanes);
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
