// The grid of registers that a kernel fills and the epilogue finishes: a few pixels of one row,
// each with a few vectors of channels.
#pragma once

#include <algorithm>
#include <functional>
#include <optional>
#include <vector>

#include "epilogue/operand.hpp"

namespace pyonednn {

// Along which of a tile's axes an operand changes.
struct Variation {
  bool per_pixel = false;
  bool per_channel = false;

  Variation with(const std::optional<OperandConf>& operand) const {
    if (!operand) return *this;
    return {per_pixel || operand->per_pixel, per_channel || operand->per_channel};
  }
};

class Tile {
 public:
  Tile(Emitter& e, const Position& position, int pixels, int channels, DataType type)
      : position(position),
        pixels(pixels),
        channels(channels),
        lanes(e.lanes()),
        vectors(e.vectors_for(channels)),
        type(type),
        values(e.vecs(pixels * vectors)) {}

  const Vec& at(int pixel, int vector) const { return values[pixel * vectors + vector]; }
  int channels_in(int vector) const { return std::min(lanes, channels - vector * lanes); }

  void convert_to_f32(Emitter& e) {
    if (type == DataType::f32) return;
    for (const Vec& v : values) e.s32_to_f32(v, v);
    type = DataType::f32;
  }

  // Brings an operand's values beside each register's, and keeps them for as long as they serve.
  void combine(Emitter& e, Variation variation,
               const std::function<void(const Vec& operand, int pixel, int vector)>& load,
               const std::function<void(const Vec& value, const Vec& operand)>& apply) const {
    const auto operand = e.vec();
    if (variation.per_pixel && !variation.per_channel) {
      for (int pixel = 0; pixel < pixels; ++pixel) {
        load(operand, pixel, 0);
        for (int vector = 0; vector < vectors; ++vector) apply(at(pixel, vector), operand);
      }
      return;
    }
    for (int vector = 0; vector < vectors; ++vector) {
      for (int pixel = 0; pixel < pixels; ++pixel) {
        const bool new_channels = pixel == 0 && (variation.per_channel || vector == 0);
        if (variation.per_pixel || new_channels) load(operand, pixel, vector);
        apply(at(pixel, vector), operand);
      }
    }
  }

  Position position;
  int pixels;
  int channels;
  int lanes;
  int vectors;
  DataType type;  // s32 or f32
  std::vector<Scoped<Vec>> values;
  size_t steps_done = 0;  // of the epilogue
};

}  // namespace pyonednn
