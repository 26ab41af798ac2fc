#include "jit/emitter.hpp"

#include <array>

#include "jit/emulated_fma.hpp"

namespace pyonednn {
namespace {

using X = Xbyak::CodeGenerator;

constexpr uint32_t word_ones = 0x00010001;

bool same_register(const Source& a, const Source& b) {
  return !a.isMEM() && !b.isMEM() && a.getIdx() == b.getIdx();
}

uint8_t predicate_of(Compare compare) {
  if (compare == Compare::gt) return 0x0e;
  if (compare == Compare::ge) return 0x0d;
  return static_cast<uint8_t>(compare);
}

}  // namespace

// Constants are the only memory that is addressed by a label.
bool Emitter::must_load(const Source& b) const {
  return !has(Feature::avx) && b.isMEM() && b.getAddress().getLabel() == nullptr;
}

void Emitter::with_operand(const Source& b, const std::function<void(const Source&)>& body) {
  if (!must_load(b)) return body(b);
  const auto loaded = vec();
  move(loaded, b);
  body(loaded);
}

// SSE overwrites its first input, so it needs a copy, and a detour when d is the second.
template <class Legacy, class Modern>
void Emitter::binary(Legacy legacy, Modern modern, const Vec& d, const Vec& a, const Source& b) {
  if (has(Feature::avx)) {
    (this->*modern)(d, a, b);
  } else if (same_register(d, b) && !same_register(d, a)) {
    const auto result = vec();
    move(result, a);
    (this->*legacy)(result, b);
    move(d, result);
  } else {
    move(d, a);
    with_operand(b, [&](const Source& safe) { (this->*legacy)(d, safe); });
  }
}

void Emitter::zero(const Vec& d) { xor_bits(low(d, 16), low(d, 16), low(d, 16)); }

void Emitter::move(const Vec& d, const Source& a) {
  if (same_register(d, a)) return;
  has(Feature::avx) ? vmovups(d, a) : movups(d, a);
}

void Emitter::store(const Location& at, const Vec& a) {
  has(Feature::avx) ? vmovups(ptr[at], a) : movups(ptr[at], a);
}

void Emitter::broadcast(const Vec& d, const Location& at, int size) {
  if (size == 4 && has(Feature::avx)) {
    vbroadcastss(d, ptr[at]);
  } else if (size == 4) {
    movd(d, ptr[at]);
    broadcast_first_lane(d);
  } else if (has(Feature::avx2)) {
    size == 2 ? vpbroadcastw(d, ptr[at]) : vpbroadcastb(d, ptr[at]);
  } else {
    const auto lane = gpr();
    movzx(lane.cvt32(), size == 2 ? word[at] : byte[at]);
    imul(lane.cvt32(), lane.cvt32(), size == 2 ? 0x00010001 : 0x01010101);
    broadcast(d, lane);
  }
}

void Emitter::broadcast(const Vec& d, const Gpr& lane) {
  has(Feature::avx) ? vmovd(low(d, 16), lane.cvt32()) : movd(d, lane.cvt32());
  broadcast_first_lane(d);
}

void Emitter::broadcast_first_lane(const Vec& d) {
  if (has(Feature::avx2)) {
    vbroadcastss(d, low(d, 16));
  } else {
    has(Feature::avx) ? vpshufd(d, d, 0) : pshufd(d, d, 0);
  }
}

#define PYONEDNN_BINARY(name, instruction)                          \
  void Emitter::name(const Vec& d, const Vec& a, const Source& b) { \
    binary(&X::instruction, &X::v##instruction, d, a, b);           \
  }
PYONEDNN_BINARY(add_f32, addps)
PYONEDNN_BINARY(sub_f32, subps)
PYONEDNN_BINARY(mul_f32, mulps)
PYONEDNN_BINARY(div_f32, divps)
PYONEDNN_BINARY(max_f32, maxps)
PYONEDNN_BINARY(min_f32, minps)
PYONEDNN_BINARY(add_s32, paddd)
PYONEDNN_BINARY(mul_s32, pmulld)
PYONEDNN_BINARY(max_s32, pmaxsd)
PYONEDNN_BINARY(min_s32, pminsd)
PYONEDNN_BINARY(add_s16, paddw)
PYONEDNN_BINARY(add_s16_saturating, paddsw)
PYONEDNN_BINARY(mul_s16, pmullw)
PYONEDNN_BINARY(and_bits, andps)
PYONEDNN_BINARY(or_bits, orps)
PYONEDNN_BINARY(xor_bits, xorps)
#undef PYONEDNN_BINARY

#define PYONEDNN_SHIFT(name, instruction)                    \
  void Emitter::name(const Vec& d, const Vec& a, int bits) { \
    if (has(Feature::avx)) {                                 \
      v##instruction(d, a, static_cast<uint8_t>(bits));      \
    } else {                                                 \
      move(d, a);                                            \
      instruction(d, bits);                                  \
    }                                                        \
  }
PYONEDNN_SHIFT(shift_left, pslld)
PYONEDNN_SHIFT(shift_right, psrld)
PYONEDNN_SHIFT(shift_right_signed, psrad)
#undef PYONEDNN_SHIFT

void Emitter::shift_count(const Vec& d, const Gpr& bits) {
  has(Feature::avx) ? vmovd(low(d, 16), bits.cvt32()) : movd(d, bits.cvt32());
}

void Emitter::shift_left(const Vec& d, const Vec& a, const Vec& count) {
  if (has(Feature::avx)) return vpslld(d, a, low(count, 16));
  move(d, a);
  pslld(d, count);
}

void Emitter::shift_right(const Vec& d, const Vec& a, const Vec& count) {
  if (has(Feature::avx)) return vpsrld(d, a, low(count, 16));
  move(d, a);
  psrld(d, count);
}

void Emitter::sub_integers(const Vec& d, const Vec& a, const Source& b, int size) {
  if (size == 1) binary(&X::psubb, &X::vpsubb, d, a, b);
  if (size == 2) binary(&X::psubw, &X::vpsubw, d, a, b);
  if (size == 4) binary(&X::psubd, &X::vpsubd, d, a, b);
}

void Emitter::fma(const Vec& sum, const Vec& a, const Source& b) {
  has(Feature::avx2) ? vfmadd231ps(sum, a, b) : emulate_fma(*this, sum, a, b);
}

void Emitter::sqrt_f32(const Vec& d, const Vec& a) {
  has(Feature::avx) ? vsqrtps(d, a) : sqrtps(d, a);
}

void Emitter::round_f32(const Vec& d, const Vec& a, Rounding rounding) {
  const auto mode = static_cast<uint8_t>(rounding);
  if (has(Feature::avx512)) {
    vrndscaleps(d, a, mode);
  } else {
    has(Feature::avx) ? vroundps(d, a, mode) : roundps(d, a, mode);
  }
}

void Emitter::s32_to_f32(const Vec& d, const Vec& a) {
  has(Feature::avx) ? vcvtdq2ps(d, a) : cvtdq2ps(d, a);
}

void Emitter::f32_to_s32(const Vec& d, const Vec& a) {
  has(Feature::avx) ? vcvtps2dq(d, a) : cvtps2dq(d, a);
}

void Emitter::compare_into(const Vec& mask, const Vec& a, Compare compare, const Source& b) {
  if (has(Feature::avx)) {
    vcmpps(mask, a, b, predicate_of(compare));
  } else if (compare == Compare::gt || compare == Compare::ge) {
    move(mask, b);
    cmpps(mask, a, predicate_of(compare == Compare::gt ? Compare::lt : Compare::le));
  } else {
    move(mask, a);
    with_operand(b, [&](const Source& safe) { cmpps(mask, safe, predicate_of(compare)); });
  }
}

void Emitter::select(const Vec& d, const Vec& a, Compare compare, const Source& b,
                     const Source& if_true, const Vec& if_false) {
  if (has(Feature::avx512)) {
    const auto mask = opmask();
    vcmpps(mask, a, b, predicate_of(compare));
    vblendmps(d | static_cast<const Xbyak::Opmask&>(mask), if_false, if_true);
    return;
  }
  const auto mask = vec();
  compare_into(mask, a, compare, b);
  if (has(Feature::avx)) {
    vblendvps(d, if_false, if_true, mask);
    return;
  }
  // blendvps would pin the mask to xmm0.
  const auto change = vec();
  move(change, if_true);
  xor_bits(change, change, if_false);
  and_bits(change, change, mask);
  xor_bits(d, if_false, change);
}

int Emitter::dot_temporaries(Dot kind) const {
  return kind == Dot::safe_u8s8 || (kind == Dot::s16 && !has_vnni()) ? 1 : 0;
}

void Emitter::dot(Dot kind, const Vec& sum, const Vec& a, const Source& b) {
  if (dot_temporaries(kind) > 0) {
    const auto product = vec();
    first_dot(kind, product, a, b);
    add_s32(sum, sum, product);
    return;
  }
  const auto encoding = has(Feature::avx512) ? Xbyak::EvexEncoding : Xbyak::VexEncoding;
  switch (kind) {
    case Dot::u8s8:
    case Dot::safe_u8s8:
      require(has_vnni(), "without VNNI a dot product of bytes could saturate");
      return vpdpbusd(sum, a, b, encoding);
    case Dot::s16:
      return vpdpwssd(sum, a, b, encoding);
    case Dot::f32:
      return fma(sum, a, b);
    case Dot::bf16:
      require(has(Feature::avx512_bf16), "a bf16 dot product needs avx512_core_bf16");
      return vdpbf16ps(sum, a, b);
  }
}

void Emitter::two_dots(Dot kind, const Vec& sum0, const Vec& sum1, const Vec& a, const Vec& b0,
                       const Vec& b1) {
  if (dot_temporaries(kind) == 0) {
    dot(kind, sum0, a, b0);
    dot(kind, sum1, a, b1);
    return;
  }
  const auto products = vec();
  multiply(kind, products, a, b0);
  multiply(kind, a, a, b1);
  widen(kind, products);
  widen(kind, a);
  add_s32(sum0, sum0, products);
  add_s32(sum1, sum1, a);
}

void Emitter::byte_products(const Vec& d, const Vec& a, const Source& b) {
  multiply(Dot::safe_u8s8, d, a, b);
}

void Emitter::holding_dot_constant(Dot kind, const std::function<void()>& body) {
  if (kind != Dot::safe_u8s8) return body();
  const auto ones = vec();
  move(ones, splat_bits(word_ones));
  held_ones_ = &ones;
  body();
  held_ones_ = nullptr;
}

void Emitter::first_dot(Dot kind, const Vec& sum, const Vec& a, const Source& b) {
  if (kind != Dot::s16 && kind != Dot::safe_u8s8) {
    zero(sum);
    dot(kind, sum, a, b);
  } else {
    multiply(kind, sum, a, b);
    widen(kind, sum);
  }
}

void Emitter::end_dots(Dot kind, const Vec& sum) {
  if (kind == Dot::f32) add_f32(sum, sum, splat(0));
}

// The stages of an integer dot product that no one instruction makes.
void Emitter::multiply(Dot kind, const Vec& d, const Vec& a, const Source& b) {
  // These products commute, so the load can stand in for SSE's copy of a, and takes no register.
  if (must_load(b) && kind != Dot::safe_u8s8 && !same_register(d, a)) {
    move(d, b);
    return multiply(kind, d, d, a);
  }
  if (kind == Dot::s16) binary(&X::pmaddwd, &X::vpmaddwd, d, a, b);
  if (kind == Dot::safe_u8s8) binary(&X::pmaddubsw, &X::vpmaddubsw, d, a, b);
}

void Emitter::widen(Dot kind, const Vec& v) {
  if (kind != Dot::safe_u8s8) return;
  held_ones_ ? multiply(Dot::s16, v, v, *held_ones_)
             : multiply(Dot::s16, v, v, splat_bits(word_ones));
}

void Emitter::interleave_words(const Vec& front, const Vec& back, const Vec& a, const Source& b) {
  require(!same_register(front, a) && !same_register(front, b), "front is not an input");
  binary(&X::punpcklwd, &X::vpunpcklwd, front, a, b);
  binary(&X::punpckhwd, &X::vpunpckhwd, back, a, b);
}

void Emitter::restore_order(Scoped<Vec>& front, const Vec& back) {
  if (!has(Feature::avx2)) return;
  auto first = vec();
  if (has(Feature::avx512)) {
    static constexpr std::array<int64_t, 8> first_half{0, 1, 8, 9, 2, 3, 10, 11};
    static constexpr std::array<int64_t, 8> second_half{12, 13, 4, 5, 14, 15, 6, 7};
    const auto order = vec();
    move(first, constant(std::as_bytes(std::span(first_half))));
    move(order, constant(std::as_bytes(std::span(second_half))));
    vpermi2q(first, front, back);
    vpermt2q(back, order, front);
  } else {
    const Xbyak::Ymm a(front.getIdx());
    const Xbyak::Ymm b(back.getIdx());
    vinserti128(Xbyak::Ymm(first.getIdx()), a, low(b, 16), 1);
    vperm2i128(b, a, b, 0x31);
  }
  front.trade(first);
}

void Emitter::pack(const Vec& d, const Vec& a, const Vec& b, DataType to) {
  if (to == DataType::s16) binary(&X::packssdw, &X::vpackssdw, d, a, b);
  if (to == DataType::s8) binary(&X::packsswb, &X::vpacksswb, d, a, b);
  if (to == DataType::u8) binary(&X::packuswb, &X::vpackuswb, d, a, b);
}

void Emitter::pack_u16(const Vec& d, const Vec& a, const Vec& b) {
  binary(&X::packusdw, &X::vpackusdw, d, a, b);
}

void Emitter::order_packed(const Vec& d, int size) { order_packed(d, packed_order(size)); }

Scoped<Vec> Emitter::packed_order(int size) {
  auto order = vec();
  if (!has(Feature::avx2)) return order;
  // Each 16 bytes hold a piece of `size` lanes from every packed vector.
  const int quarters = vector_bytes() / 16;
  std::vector<int32_t> origins(lanes());
  for (int lane = 0; lane < lanes(); ++lane) {
    const int piece = lane / size;
    origins[lane] = piece % quarters * 4 + piece / quarters * size + lane % size;
  }
  move(order, constant(std::as_bytes(std::span(origins))));
  return order;
}

void Emitter::order_packed(const Vec& d, const Vec& order) {
  if (has(Feature::avx512)) {
    vpermd(Xbyak::Zmm(d.getIdx()), Xbyak::Zmm(order.getIdx()), d);
  } else if (has(Feature::avx2)) {
    vpermd(Xbyak::Ymm(d.getIdx()), Xbyak::Ymm(order.getIdx()), d);
  }
}

}  // namespace pyonednn
