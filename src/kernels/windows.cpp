#include "kernels/windows.hpp"

#include "kernels/tiling.hpp"

namespace pyonednn {

void WindowsConf::add_words(Words& words) const {
  words.insert(words.end(), {"a", "a_row"});
  if (rows > 0) words.insert(words.end(), {"height", "width", "y", "x", "tap_row", "padding"});
}

Windows::Windows(Emitter& e, const WindowsConf& conf, const Position& position, int pixels,
                 int element_bytes)
    : e_(e),
      conf_(conf),
      last_offset_((pixels - 1) * conf.pixel + conf.width),
      element_bytes_(element_bytes) {
  require(conf.rows <= most_window_rows, "a window's rows are held in registers");
  if (!is_band()) {
    find_rows(position);
    return;
  }
  const Gpr& a = rows_.emplace_back(e.load_argument("a"));
  advance(e, a, position.row, "a_row");
  advance(e, a, position.pixel, conf.pixel);
  advance(e, a, position.channel, element_bytes);
}

// A negative position is a large one, when compared without its sign.
void Windows::find_rows(const Position& position) {
  const Gpr& x = x_.emplace(e_.load_argument("x"));
  advance(e_, x, position.pixel, conf_.pixel);
  const Gpr& corner = checked_.emplace(e_.load_argument("a"));
  e_.add(corner, x);
  e_.lea(corner, e_.ptr[corner + position.channel * element_bytes_]);
  const auto y = e_.load_argument("y");
  advance(e_, y, position.row, "a_row");
  for (int index = 0; index < conf_.rows; ++index) {
    const Gpr& row = rows_.emplace_back(e_.gpr());
    if (index > 0) e_.add(y, e_.argument("tap_row"));
    e_.lea(row, e_.ptr[corner + y]);
    e_.cmp(y, e_.argument("height"));
    e_.cmovae(row, e_.argument("padding"));
  }
}

Location Windows::at(const Tap& tap, int channel) {
  const Location inside = rows_.at(tap.row) + tap.offset;
  const bool is_sure = tap.offset >= conf_.left && tap.offset <= last_offset_ - conf_.right;
  if (is_sure || !x_ || !checked_) return inside + channel * element_bytes_;
  e_.lea(*checked_, e_.ptr[*x_ + tap.offset]);
  e_.cmp(*checked_, e_.argument("width"));
  e_.lea(*checked_, e_.ptr[inside]);
  e_.cmovae(*checked_, e_.argument("padding"));
  return *checked_ + channel * element_bytes_;
}

}  // namespace pyonednn
