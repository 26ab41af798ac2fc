#include "kernels/tiling.hpp"

#include <array>
#include <ranges>

namespace pyonednn {
namespace {

void tap_level(Emitter& e, int level, int levels, const std::vector<TapPointer>& pointers,
               const std::function<void()>& body) {
  if (level == levels) return body();
  const std::string suffix = std::to_string(level);
  e.repeat(e.argument("taps" + suffix), [&] {
    for (const TapPointer& pointer : pointers) e.push(pointer.address);
    tap_level(e, level + 1, levels, pointers, body);
    for (const TapPointer& pointer : std::views::reverse(pointers)) {
      e.pop(pointer.address);
      e.add(pointer.address, e.argument(pointer.name + "_tap" + suffix));
    }
  });
}

}  // namespace

void for_each_block(Emitter& e, const TilingConf& conf, std::span<const int> row_pieces,
                    const BlockVisitor& visit) {
  const auto row = e.gpr();
  const auto pixel = e.gpr();
  const auto channel = e.gpr();
  const Position position{row, pixel, channel};
  const auto sweep = [&](const Gpr& index, const char* end, std::span<const int> pieces,
                         const std::function<void(int)>& body) {
    e.xor_(index.cvt32(), index.cvt32());
    e.sweep(index, e.argument(end), pieces, body);
  };
  const auto over_channels = [&](const std::function<void(int)>& body) {
    sweep(channel, "channels", conf.channel_pieces, body);
  };
  const auto over_pixels = [&](const std::function<void(int, int)>& body) {
    sweep(row, "rows", row_pieces, [&](int rows) {
      sweep(pixel, "pixels", conf.pixel_pieces, [&](int pixels) { body(rows, pixels); });
    });
  };
  if (conf.channels_innermost) {
    over_pixels([&](int rows, int pixels) {
      over_channels([&](int channels) { visit(position, rows, pixels, channels); });
    });
  } else {
    over_channels([&](int channels) {
      over_pixels([&](int rows, int pixels) { visit(position, rows, pixels, channels); });
    });
  }
}

void for_each_tile(Emitter& e, const TilingConf& conf, const TileVisitor& visit) {
  for_each_block(e, conf, one_by_one, [&](const Position& at, int, int pixels, int channels) {
    visit(at, pixels, channels);
  });
}

void add_tap_words(Words& words, int levels, std::initializer_list<const char*> pointers) {
  for (int level = 0; level < levels; ++level) {
    const std::string suffix = std::to_string(level);
    words.push_back("taps" + suffix);
    for (const char* pointer : pointers) words.push_back(pointer + ("_tap" + suffix));
  }
}

void for_each_tap(Emitter& e, int levels, const std::vector<TapPointer>& pointers,
                  const std::function<void()>& body) {
  tap_level(e, 0, levels, pointers, body);
}

void advance(Emitter& e, const Gpr& address, const Gpr& steps, int bytes) {
  const auto offset = e.gpr();
  e.imul(offset, steps, bytes);
  e.add(address, offset);
}

void advance(Emitter& e, const Gpr& address, const Gpr& steps, const std::string& word) {
  const auto offset = e.load_argument(word);
  e.imul(offset, steps);
  e.add(address, offset);
}

}  // namespace pyonednn
