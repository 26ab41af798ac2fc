#include "jit/vector_io.hpp"

#include <algorithm>
#include <bit>

#include "jit/half_floats.hpp"

namespace pyonednn {
namespace {

constexpr int quarter_bytes = 16;

// Puts `size` bytes into slot `slot` of a 16-byte register.
void insert(Emitter& e, const Vec& d, const Location& at, int size, int slot) {
  const auto index = static_cast<uint8_t>(slot);
  const auto source = e.ptr[at];
  const bool vex = e.has(Feature::avx);
  if (size == 1) vex ? e.vpinsrb(d, d, source, index) : e.pinsrb(d, source, index);
  if (size == 2) vex ? e.vpinsrw(d, d, source, index) : e.pinsrw(d, source, index);
  if (size == 4) vex ? e.vpinsrd(d, d, source, index) : e.pinsrd(d, source, index);
}

// The same for slot 0, clearing the rest.
void insert_first(Emitter& e, const Vec& d, const Location& at, int size) {
  const bool vex = e.has(Feature::avx);
  if (size >= quarter_bytes) {
    e.move(Emitter::low(d, size), e.ptr[at]);
  } else if (size == 8) {
    vex ? e.vmovq(d, e.ptr[at]) : e.movq(d, e.ptr[at]);
  } else if (size == 4) {
    vex ? e.vmovd(d, e.ptr[at]) : e.movd(d, e.ptr[at]);
  } else {
    e.zero(d);
    insert(e, d, at, size, 0);
  }
}

void extract(Emitter& e, const Location& at, const Vec& a, int size, int slot) {
  const auto index = static_cast<uint8_t>(slot);
  const auto target = e.ptr[at];
  const bool vex = e.has(Feature::avx);
  if (size == 1) vex ? e.vpextrb(target, a, index) : e.pextrb(target, a, index);
  if (size == 2) vex ? e.vpextrw(target, a, index) : e.pextrw(target, a, index);
  if (size == 4) vex ? e.vpextrd(target, a, index) : e.pextrd(target, a, index);
  if (size == 8) vex ? e.vmovq(target, a) : e.movq(target, a);
  if (size >= quarter_bytes) e.store(at, Emitter::low(a, size));
}

void insert_quarter(Emitter& e, const Vec& d, const Vec& quarter, int slot) {
  if (e.has(Feature::avx512)) {
    const Xbyak::Zmm whole(d.getIdx());
    e.vinserti32x4(whole, whole, quarter, static_cast<uint8_t>(slot));
  } else {
    const Xbyak::Ymm whole(d.getIdx());
    e.vinserti128(whole, whole, quarter, 1);
  }
}

void extract_quarter(Emitter& e, const Source& quarter, const Vec& a, int slot) {
  if (e.has(Feature::avx512)) {
    e.vextracti32x4(quarter, Xbyak::Zmm(a.getIdx()), static_cast<uint8_t>(slot));
  } else {
    e.vextracti128(quarter, Xbyak::Ymm(a.getIdx()), 1);
  }
}

// Splits the elements' bytes in [begin, end) into pieces that one instruction moves.
void for_each_piece(const Elements& elements, int begin, int end,
                    const std::function<void(const Location& at, int size, int slot)>& visit) {
  const int element_size = size_of(elements.type);
  for (int offset = begin; offset < end;) {
    const auto left = static_cast<unsigned>(end - offset);
    const int size = elements.adjacent ? static_cast<int>(std::bit_floor(left)) : element_size;
    visit(elements.at(offset / element_size), size, (offset - begin) / size);
    offset += size;
  }
}

bool is_one_piece(const Elements& elements) {
  return elements.adjacent && std::has_single_bit(static_cast<unsigned>(elements.bytes()));
}

Scoped<Xbyak::Opmask> first_bytes_mask(Emitter& e, int bytes) {
  auto mask = e.opmask();
  const uint64_t bits = (uint64_t{1} << bytes) - 1;
  e.kmovq(mask, e.constant(std::as_bytes(std::span(&bits, 1))));
  return mask;
}

void extend(Emitter& e, const Vec& d, const Source& narrow, DataType type, int size) {
  const bool vex = e.has(Feature::avx);
  if (type == DataType::u8 && size == 2) {
    vex ? e.vpmovzxbw(d, narrow) : e.pmovzxbw(d, narrow);
  } else if (type == DataType::s8 && size == 2) {
    vex ? e.vpmovsxbw(d, narrow) : e.pmovsxbw(d, narrow);
  } else if (type == DataType::u8) {
    vex ? e.vpmovzxbd(d, narrow) : e.pmovzxbd(d, narrow);
  } else if (type == DataType::s8) {
    vex ? e.vpmovsxbd(d, narrow) : e.pmovsxbd(d, narrow);
  } else if (type == DataType::s16) {
    vex ? e.vpmovsxwd(d, narrow) : e.pmovsxwd(d, narrow);
  } else if (type == DataType::f16 && e.has(Feature::avx2)) {
    e.vcvtph2ps(d, narrow);
  } else {
    vex ? e.vpmovzxwd(d, narrow) : e.pmovzxwd(d, narrow);
    type == DataType::bf16 ? e.shift_left(d, d, 16) : f16_bits_to_f32(e, d);
  }
}

}  // namespace

void load_raw(Emitter& e, const Vec& d, const Elements& elements) {
  const int bytes = elements.bytes();
  if (is_one_piece(elements)) return insert_first(e, Emitter::low(d, 16), elements.at(0), bytes);
  if (elements.adjacent && e.has(Feature::avx512)) {
    const auto mask = first_bytes_mask(e, bytes);
    const Xbyak::Opmask& first_bytes = mask;
    return e.vmovdqu8(Emitter::low(d, bytes) | first_bytes | e.T_z, e.ptr[elements.at(0)]);
  }
  const auto load_quarter = [&](const Vec& quarter, int begin) {
    for_each_piece(elements, begin, std::min(bytes, begin + quarter_bytes),
                   [&](const Location& at, int size, int slot) {
                     slot == 0 ? insert_first(e, quarter, at, size)
                               : insert(e, quarter, at, size, slot);
                   });
  };
  load_quarter(Emitter::low(d, 16), 0);
  for (int begin = quarter_bytes; begin < bytes; begin += quarter_bytes) {
    const auto spare = e.vec();
    load_quarter(Emitter::low(spare, 16), begin);
    insert_quarter(e, d, Emitter::low(spare, 16), begin / quarter_bytes);
  }
}

void store_raw(Emitter& e, const Elements& elements, const Vec& a) {
  const int bytes = elements.bytes();
  if (is_one_piece(elements)) return extract(e, elements.at(0), Emitter::low(a, 16), bytes, 0);
  if (elements.adjacent && e.has(Feature::avx512)) {
    const auto mask = first_bytes_mask(e, bytes);
    const Xbyak::Opmask& first_bytes = mask;
    return e.vmovdqu8(e.ptr[elements.at(0)] | first_bytes, Emitter::low(a, bytes));
  }
  const auto store_quarter = [&](const Vec& quarter, int begin) {
    for_each_piece(
        elements, begin, std::min(bytes, begin + quarter_bytes),
        [&](const Location& at, int size, int slot) { extract(e, at, quarter, size, slot); });
  };
  store_quarter(Emitter::low(a, 16), 0);
  for (int begin = quarter_bytes; begin < bytes; begin += quarter_bytes) {
    const auto spare = e.vec();
    extract_quarter(e, Emitter::low(spare, 16), a, begin / quarter_bytes);
    store_quarter(Emitter::low(spare, 16), begin);
  }
}

void store_part(Emitter& e, const Elements& elements, const Vec& a, int bytes, int index) {
  if (index == 0) return store_raw(e, elements, a);
  const int slot = index * bytes / quarter_bytes;
  const auto extract_into = [&](const Source& part) {
    bytes > quarter_bytes ? e.vextracti64x4(part, Xbyak::Zmm(a.getIdx()), 1)
                          : extract_quarter(e, part, a, slot);
  };
  if (bytes >= quarter_bytes && elements.adjacent && elements.bytes() == bytes) {
    return extract_into(e.ptr[elements.at(0)]);
  }
  const auto spare = e.vec();
  const Vec part = Emitter::low(spare, bytes);
  if (slot > 0) extract_into(part);
  if (const auto lane = static_cast<uint8_t>(index * bytes % quarter_bytes / 4)) {
    const Vec from = slot > 0 ? part : Emitter::low(a, quarter_bytes);
    const auto rotation = static_cast<uint8_t>(0xe4e4 >> 2 * lane);
    e.has(Feature::avx) ? e.vpshufd(part, from, rotation) : e.pshufd(part, from, rotation);
  }
  store_raw(e, elements, spare);
}

void load_widened(Emitter& e, const Vec& d, const Elements& elements, int size) {
  if (size_of(elements.type) == size) return load_raw(e, d, elements);
  if (elements.adjacent && elements.count * size == e.vector_bytes()) {
    return extend(e, d, e.ptr[elements.at(0)], elements.type, size);
  }
  load_raw(e, d, elements);
  const int narrow_bytes = e.vector_bytes() / size * size_of(elements.type);
  extend(e, d, Emitter::low(d, narrow_bytes), elements.type, size);
}

void store_float(Emitter& e, const Elements& elements, const Vec& a) {
  if (elements.type == DataType::bf16) narrow_to_bf16(e, a);
  if (elements.type == DataType::f16) narrow_to_f16(e, a);
  store_raw(e, elements, a);
}

}  // namespace pyonednn
