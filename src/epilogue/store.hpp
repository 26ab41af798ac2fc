// The epilogue's last step: round, add the zero point, saturate, look up and write.
#pragma once

#include <optional>

#include "epilogue/tile.hpp"

namespace pyonednn {

struct StoreConf {
  OperandConf dst;
  std::optional<OperandConf> zero_point;  // s32
  bool round_down = false;
  bool bounded = false;   // every value is known to fit s32
  bool looks_up = false;  // each byte becomes its entry at the word `table`; see `look_up_bytes`
  PYONEDNN_FIELDS(dst, zero_point, round_down, bounded, looks_up);

  void add_words(Words& words) const;
};

// An s32 tile goes to an integer dst without passing through f32. Overwrites the tile.
void store_tile(Emitter& e, const StoreConf& conf, Tile& tile);

}  // namespace pyonednn
