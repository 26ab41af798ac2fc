// Makes s8 weights safe for a dot product of bytes without VNNI.
//
// pmaddubsw adds two neighbouring products in s16, and saturates. No u8 source can take it there
// while the two weights sum to at most 128 in magnitude, and few trained ones sum to more. A term
// may read its four bytes of A at any offset, so such a pair is parted by letting two terms overlap
// by one channel, which costs a quarter of a term. If (e, f) is the pair:
//
//   channels   a b c d e f g h i j k
//   term 0    (a b|c d)
//   term 1          (0 e|f g)
//   term 2                  (h i|j k)
//
// Two terms whose weights are smaller still form a couple: their products are added in s16 and
// widened together, which saves one instruction in six, and one multiplication in four. Since each
// term has its own offset, any two may be a couple. A segment's couples come first.
#pragma once

#include <limits>

#include "base/reflection.hpp"
#include "jit/assembler.hpp"

namespace pyonednn {

constexpr int longest_unrolled_segment = 12;

// The room for a segment that had `terms` vectors of weights:
//
//   [capacity vectors] [int32 terms added] [int32 couples] [uint16 offset in A of each term]
//
// and padding up to a whole vector.
struct StaggeredSegment {
  using Offset = uint16_t;
  static constexpr int most_terms = (std::numeric_limits<Offset>::max() + 1) / 4;

  int terms = 0;
  int term_bytes = 0;
  PYONEDNN_FIELDS(terms, term_bytes);

  // On average, every term but one finishes two channels or more.
  int capacity() const { return 2 * terms + 1; }
  int added_offset() const { return capacity() * term_bytes; }
  int couples_offset() const { return added_offset() + 4; }
  int list_offset() const { return couples_offset() + 4; }
  // A shorter segment is unrolled whole, which saves more than couples would.
  bool has_couples() const { return terms > longest_unrolled_segment; }
  int bytes() const {
    const int end = list_offset() + capacity() * static_cast<int>(sizeof(Offset));
    return (end + term_bytes - 1) / term_bytes * term_bytes;
  }
};

// A tile's vectors share each lane of A, so they must share their offsets. More of them would meet
// more unsafe pairs, and fewer would load A too often.
constexpr int staggered_panels = 2;

// Staggers `segments` segments in place, from `weights` on. Those are the words.
struct StaggerConf {
  IsaFeatures isa = 0;  // its vectors are no wider than a term
  StaggeredSegment layout;
  int panels = 0;  // whose segments get the same offsets
  int panel_bytes = 0;
  PYONEDNN_FIELDS(isa, layout, panels, panel_bytes);

  static Words words() { return {"weights", "segments"}; }
  Code generate() const;
};

}  // namespace pyonednn
