// The loops that kernels share: over the tiles of a block of output, and over a window's taps.
#pragma once

#include "epilogue/epilogue.hpp"

namespace pyonednn {

// Covers `rows` x `pixels` x `channels` (argument words) with tiles. Each list gives sizes, longest
// first, and each size is used for as long as it fits, so the caller's counts must come out even.
struct TilingConf {
  std::vector<int> pixel_pieces;
  std::vector<int> channel_pieces;
  bool channels_innermost = false;  // else outermost
  PYONEDNN_FIELDS(pixel_pieces, channel_pieces, channels_innermost);

  static void add_words(Words& words) { words.insert(words.end(), {"rows", "pixels", "channels"}); }
};

using TileVisitor = std::function<void(const Position& position, int pixels, int channels)>;
void for_each_tile(Emitter& e, const TilingConf& conf, const TileVisitor& visit);

// The same for a kernel that takes several rows at once.
using BlockVisitor = std::function<void(const Position& at, int rows, int pixels, int channels)>;
void for_each_block(Emitter& e, const TilingConf& conf, std::span<const int> row_pieces,
                    const BlockVisitor& visit);

// Level i, counted from the outermost, runs `taps<i>` times and moves each pointer by the word
// `<name>_tap<i>`. The body may move the pointers too.
struct TapPointer {
  std::string name;
  Gpr address;
};
void add_tap_words(Words& words, int levels, std::initializer_list<const char*> pointers);
void for_each_tap(Emitter& e, int levels, const std::vector<TapPointer>& pointers,
                  const std::function<void()>& body);

// address += steps * bytes
void advance(Emitter& e, const Gpr& address, const Gpr& steps, int bytes);
void advance(Emitter& e, const Gpr& address, const Gpr& steps, const std::string& word);

}  // namespace pyonednn
