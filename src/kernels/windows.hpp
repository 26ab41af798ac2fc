// Where a tile finds the taps of its windows: in a band, which has its padding, or in the source
// itself, where the address of a tap in padding is replaced without a branch.
#pragma once

#include <compare>
#include <optional>

#include "epilogue/operand.hpp"

namespace pyonednn {

// One of a window's rows, and the bytes from its start. To a band, a window is a single row.
struct Tap {
  int row = 0;
  int offset = 0;
  PYONEDNN_FIELDS(row, offset);

  auto operator<=>(const Tap&) const = default;
};

// Words, all in bytes: `a` and `a_row`, the step from one row of windows to the next.
//
// In place, `a` is the corner of an image of `height` x `width`, the first window starts at
// (`y`, `x`), and its rows lie `tap_row` apart. `padding` is as long as a row of a tile's windows,
// and holds the value that stands for 0.
struct WindowsConf {
  int pixel = 0;  // from one window to the next
  int rows = 0;   // of a window that is read in place; 0 for a band
  int width = 0;  // from a window's first tap to the last one of its row
  int left = 0;   // how far a window may reach beyond the image
  int right = 0;
  PYONEDNN_FIELDS(pixel, rows, width, left, right);

  void add_words(Words& words) const;
};

constexpr int most_window_rows = 7;  // Each takes a general register.

class Windows {
 public:
  Windows(Emitter& e, const WindowsConf& conf, const Position& position, int pixels,
          int element_bytes);

  // A band may be read for whole vectors, and is all reached from this register.
  bool is_band() const { return conf_.rows == 0; }
  const Gpr& band() const { return rows_.front(); }

  // `tap` counts from the tile's first window. The result is valid until the next call.
  Location at(const Tap& tap, int channel);

 private:
  void find_rows(const Position& position);

  Emitter& e_;
  const WindowsConf& conf_;
  int last_offset_;
  int element_bytes_;
  std::vector<Scoped<Gpr>> rows_;
  std::optional<Scoped<Gpr>> x_;
  std::optional<Scoped<Gpr>> checked_;
};

}  // namespace pyonednn
