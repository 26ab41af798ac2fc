// Vector operations named by their meaning, for every ISA. All take the form `d = a op b`, and `d`
// may be either input. The float ones round once, as IEEE 754 says, so their bits are the same
// everywhere.
#pragma once

#include "base/data_type.hpp"
#include "jit/assembler.hpp"

namespace pyonednn {

// What a 32-bit lane of each factor holds: 4 bytes, 2 words, 1 float or 2 bfloats. u8s8 needs
// VNNI; `safe_u8s8` does not, but its caller vouches that no pair of b's bytes can saturate.
PYONEDNN_ENUM(Dot, u8s8, safe_u8s8, s16, f32, bf16)

constexpr DataType accumulator_of(Dot dot) {
  return dot == Dot::f32 || dot == Dot::bf16 ? DataType::f32 : DataType::s32;
}

// Only `ne` and `unordered` hold for NaN. The values are cmpps's predicates, bar the last two.
enum class Compare : uint8_t { eq = 0, lt = 1, le = 2, unordered = 3, ne = 4, gt, ge };

// The values are roundps's modes.
enum class Rounding : uint8_t { nearest = 0, down = 1 };

class Emitter : public Assembler {
 public:
  using Assembler::Assembler;

  // Lends `b` to an instruction. SSE's arithmetic faults on unaligned memory, and only constants
  // are known to be aligned, so there any other memory passes through a free register.
  void with_operand(const Source& b, const std::function<void(const Source& safe)>& body);

  // Whole registers, at any alignment.
  void zero(const Vec& d);
  void move(const Vec& d, const Source& a);
  void store(const Location& at, const Vec& a);
  // Fills `d` with one element of `size` bytes.
  void broadcast(const Vec& d, const Location& at, int size);
  void broadcast(const Vec& d, const Gpr& lane);
  void broadcast_first_lane(const Vec& d);

  void add_f32(const Vec& d, const Vec& a, const Source& b);
  void sub_f32(const Vec& d, const Vec& a, const Source& b);
  void mul_f32(const Vec& d, const Vec& a, const Source& b);
  void div_f32(const Vec& d, const Vec& a, const Source& b);
  // sum += a * b. Before AVX2 it is emulated, slowly: that changes the flags, but needs no free
  // register. `b` is not addressed from rsp.
  void fma(const Vec& sum, const Vec& a, const Source& b);
  // `a if a > b else b` and `a if a < b else b`: NaN on either side gives b.
  void max_f32(const Vec& d, const Vec& a, const Source& b);
  void min_f32(const Vec& d, const Vec& a, const Source& b);
  void sqrt_f32(const Vec& d, const Vec& a);
  void round_f32(const Vec& d, const Vec& a, Rounding rounding);
  void s32_to_f32(const Vec& d, const Vec& a);
  // Ties go to even. NaN, and whatever does not fit, gives the lowest s32.
  void f32_to_s32(const Vec& d, const Vec& a);
  // d = (a compare b) ? if_true : if_false. Takes up to two free registers.
  void select(const Vec& d, const Vec& a, Compare compare, const Source& b, const Source& if_true,
              const Vec& if_false);

  void add_s32(const Vec& d, const Vec& a, const Source& b);
  void mul_s32(const Vec& d, const Vec& a, const Source& b);
  void max_s32(const Vec& d, const Vec& a, const Source& b);
  void min_s32(const Vec& d, const Vec& a, const Source& b);
  // Wrapping, on elements of `size` bytes.
  void sub_integers(const Vec& d, const Vec& a, const Source& b, int size = 4);
  void add_s16(const Vec& d, const Vec& a, const Source& b);
  void add_s16_saturating(const Vec& d, const Vec& a, const Source& b);
  void mul_s16(const Vec& d, const Vec& a, const Source& b);
  // Of 32-bit lanes.
  void shift_left(const Vec& d, const Vec& a, int bits);
  void shift_right(const Vec& d, const Vec& a, int bits);
  void shift_right_signed(const Vec& d, const Vec& a, int bits);
  // The same by a count that `shift_count` has made, which is not d. 32 bits leave zero.
  void shift_count(const Vec& d, const Gpr& bits);
  void shift_left(const Vec& d, const Vec& a, const Vec& count);
  void shift_right(const Vec& d, const Vec& a, const Vec& count);
  void and_bits(const Vec& d, const Vec& a, const Source& b);
  void or_bits(const Vec& d, const Vec& a, const Source& b);
  void xor_bits(const Vec& d, const Vec& a, const Source& b);

  // sum += the dot product of each lane of a and b; exact for integers, and an `fma` for f32.
  // `dot_temporaries` is how many free registers that takes.
  void dot(Dot kind, const Vec& sum, const Vec& a, const Source& b);
  int dot_temporaries(Dot kind) const;
  // Two dots that share `a`, and use it up. Their instructions alternate, which keeps more of the
  // additions off the ports that multiply.
  void two_dots(Dot kind, const Vec& sum0, const Vec& sum1, const Vec& a, const Vec& b0,
                const Vec& b1);
  // The stages of a Dot::safe_u8s8: the sum of each pair of products in s16, and of each two of
  // those in s32. In between, `add_s16` may join those of several terms.
  void byte_products(const Vec& d, const Vec& a, const Source& b);
  void widen(Dot kind, const Vec& v);
  // Keeps the constant that `dot` needs, if any, in a register while the body runs.
  void holding_dot_constant(Dot kind, const std::function<void()>& body);
  // The same as `dot`, from a sum of zero.
  void first_dot(Dot kind, const Vec& sum, const Vec& a, const Source& b);
  // Ends a chain of dots. An f32 sum that has underflowed to -0 becomes 0, as any further product
  // of 0 might have made it. So it does not matter whether those of padding were skipped.
  void end_dots(Dot kind, const Vec& sum);

  // Pairs up the words of a and b. Each 16 bytes send their first four pairs to `front` and the
  // other four to `back`; `restore_order` puts 32-bit results of such pairs back in sequence.
  void interleave_words(const Vec& front, const Vec& back, const Vec& a, const Source& b);
  void restore_order(Scoped<Vec>& front, const Vec& back);

  // Narrows the elements of a and b, which have twice the size of `to`, with saturation. Each 16
  // bytes of d get the matching 16 of a, then of b.
  void pack(const Vec& d, const Vec& a, const Vec& b, DataType to);
  void pack_u16(const Vec& d, const Vec& a, const Vec& b);
  // Puts the result of packing 32-bit lanes down to `size` bytes in sequence.
  void order_packed(const Vec& d, int size);
  // The same in two parts, so that several results can share the first.
  Scoped<Vec> packed_order(int size);
  void order_packed(const Vec& d, const Vec& order);

 private:
  template <class Legacy, class Modern>
  void binary(Legacy legacy, Modern modern, const Vec& d, const Vec& a, const Source& b);
  bool must_load(const Source& b) const;
  void multiply(Dot kind, const Vec& d, const Vec& a, const Source& b);
  void compare_into(const Vec& mask, const Vec& a, Compare compare, const Source& b);
  bool has_vnni() const { return has(Feature::avx_vnni) || has(Feature::avx512_vnni); }

  const Vec* held_ones_ = nullptr;
};

}  // namespace pyonednn
