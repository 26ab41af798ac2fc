// A tensor as a kernel sees it: rows of pixels of channels. Only its type and the pattern of its
// strides are in the code; the strides themselves are argument words.
#pragma once

#include <string>

#include "jit/vector_io.hpp"

namespace pyonednn {

// The words are `<name>`, the address of element (0, 0, 0), and the strides in bytes that the
// flags call for: `<name>_row`, `<name>_pixel` and `<name>_block`. With a block above 1, the
// address leaves out the channel, which `<name>_first` gives.
struct OperandConf {
  std::string name;
  DataType type = DataType::f32;
  bool per_row = false;
  bool per_pixel = false;
  bool per_channel = false;
  int block = 0;          // channels lie in runs of this power of two; 0 for a single run
  bool gathered = false;  // a vector's channels may straddle blocks, so they move one by one
  int prefetch = 0;       // unless 0, loads also fetch what lies so many bytes on, for a later call
  PYONEDNN_FIELDS(name, type, per_row, per_pixel, per_channel, block, gathered, prefetch);

  void add_words(Words& words) const;
};

// Where a tile starts, counted from the start of the call.
struct Position {
  Gpr row;
  Gpr pixel;
  Gpr channel;
};

// Addresses an operand's elements around one position, in code without branches.
class Cursor {
 public:
  Cursor(Emitter& e, const OperandConf& conf, const Position& position);

  const OperandConf& conf() const { return conf_; }
  // The most channels that one access may cover.
  int longest_access() const;
  // `count` channels of one pixel, valid until the next call.
  Elements elements(int pixel, int channel, int count);
  // Fills a vector of 32-bit lanes with those channels, or with the one value that all share.
  void load(const Vec& d, int pixel, int channel, int count);
  void load_f32(const Vec& d, int pixel, int channel, int count);

 private:
  Gpr start_of(int pixel);
  Location in_blocks(const Gpr& pixel_start, int channel);

  Emitter& e_;
  const OperandConf& conf_;
  Gpr channel_;
  Scoped<Gpr> origin_;
  Scoped<Gpr> offset_;
  Scoped<Gpr> block_offset_;
  int reached_ = 0;  // the pixel that offset_ points at
};

}  // namespace pyonednn
