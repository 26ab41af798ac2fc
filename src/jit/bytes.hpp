// Operations on vectors that are full of bytes.
#pragma once

#include "jit/vector_io.hpp"

namespace pyonednn {

// Raises each byte of `d` to its element, which is u8 or s8. Bytes beyond the elements are lost.
void max_bytes(Emitter& e, const Vec& d, const Elements& elements);

// v = min(v, bound), on unsigned bytes.
void limit_bytes(Emitter& e, const Vec& v, const Source& bound);

// Replaces each byte with its entry in a table, and takes four free registers. The table has 256
// entries, and then the 16 rows of differences that `look_up_by_rows` in bytes.cpp describes.
void look_up_bytes(Emitter& e, std::span<const Vec> values, const Location& table);

// Gathers a byte from each of up to four places into every 32-bit lane. It needs AVX-512's masks.
class ByteInterleaver {
 public:
  explicit ByteInterleaver(Emitter& e);

  // The most vectors that one `load` makes, and the free registers that it takes.
  int vectors() const { return static_cast<int>(orders_.size()); }
  int temporaries() const { return vectors() + 1; }

  // Byte i of lane j becomes byte j at `start(i)`, for `places` of i and `count` of j. The other
  // bytes are arbitrary. Each vector goes to `use`.
  using Starts = std::function<Location(int place)>;
  using Use = std::function<void(int vector, const Vec& lanes)>;
  void load(int places, const Starts& start, int count, const Use& use) const;

 private:
  void permute(int places, const Starts& start, int count, const Use& use) const;
  void shuffle(int places, const Starts& start, int count, const Use& use) const;

  Emitter& e_;
  std::vector<Scoped<Vec>> orders_;
  std::vector<Scoped<Xbyak::Opmask>> later_bytes_;
};

// Sets each pair of d's bytes to all ones if the s8 there sum to more than 128 in magnitude, so
// that Dot::safe_u8s8 could saturate, else to zero. Not for AVX-512, which compares into masks.
void mark_unsafe_pairs(Emitter& e, const Vec& d, const Vec& weights);

// The same for two terms whose products are to be added in s16: marks in `d` each pair whose four
// positive weights, or negative ones, sum to more than 128 in magnitude. It keeps d's other marks.
void mark_unsafe_couples(Emitter& e, const Vec& d, const Location& first, const Location& second);

// Jumps if v has any of these bits. Not for AVX-512.
void jump_if_any(Emitter& e, const Vec& v, const Source& bits, const Xbyak::Label& target);

}  // namespace pyonednn
