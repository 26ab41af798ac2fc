#include "epilogue/store.hpp"

namespace pyonednn {
namespace {

constexpr float largest_s32_float = 2147483520.0F;
constexpr uint32_t lowest_s32 = 0x80000000;
constexpr uint32_t highest_s32 = 0x7fffffff;

// Only the top needs a clamp: NaN and anything too low convert to the lowest s32 by themselves.
void round_to_s32(Emitter& e, const Vec& v, const Vec& ceiling, bool round_down) {
  if (round_down) e.round_f32(v, v, Rounding::down);
  e.min_f32(v, ceiling, v);
  e.f32_to_s32(v, v);
}

void round_to_s32(Emitter& e, Tile& tile, bool round_down) {
  if (tile.type == DataType::s32) return;
  const auto ceiling = e.vec();
  e.move(ceiling, e.splat(largest_s32_float));
  for (const Vec& v : tile.values) round_to_s32(e, v, ceiling, round_down);
  tile.type = DataType::s32;
}

// Clamps v so that the sum cannot wrap.
void add_saturating(Emitter& e, const Vec& v, const Vec& addend) {
  const auto part = e.vec();
  const auto bound = e.vec();
  e.max_s32(part, addend, e.splat_bits(0));
  e.move(bound, e.splat_bits(highest_s32));
  e.sub_integers(bound, bound, part);
  e.min_s32(v, v, bound);
  e.min_s32(part, addend, e.splat_bits(0));
  e.move(bound, e.splat_bits(lowest_s32));
  e.sub_integers(bound, bound, part);
  e.max_s32(v, v, bound);
  e.add_s32(v, v, addend);
}

void add_zero_point_to_s32(Emitter& e, const StoreConf& conf, Tile& tile) {
  Cursor zero_points(e, *conf.zero_point, tile.position);
  tile.combine(
      e, {.per_pixel = true, .per_channel = true},
      [&](const Vec& zero_point, int pixel, int vector) {
        zero_points.load(zero_point, pixel, vector * tile.lanes, tile.channels_in(vector));
        if (tile.type == DataType::s32) return;
        // NaN stores as the lowest value, whatever the zero point.
        const Vec& v = tile.at(pixel, vector);
        e.select(zero_point, v, Compare::unordered, v, e.splat(0), zero_point);
        const auto ceiling = e.vec();
        e.move(ceiling, e.splat(largest_s32_float));
        round_to_s32(e, v, ceiling, conf.round_down);
      },
      [&](const Vec& v, const Vec& zero_point) { add_saturating(e, v, zero_point); });
  tile.type = DataType::s32;
}

// Packs vectors two by two into s16, where adding the zero point saturates at no extra cost.
void pack_to_s16(Emitter& e, const StoreConf& conf, const Tile& tile, int first, int last) {
  for (int pixel = 0; pixel < tile.pixels; ++pixel) {
    e.pack(tile.at(pixel, first), tile.at(pixel, first), tile.at(pixel, last), DataType::s16);
  }
  if (!conf.zero_point) return;
  Cursor zero_points(e, *conf.zero_point, tile.position);
  const auto front = e.vec();
  const auto back = e.vec();
  for (int pixel = 0; pixel < tile.pixels; ++pixel) {
    if (pixel == 0 || conf.zero_point->per_pixel) {
      zero_points.load(front, pixel, first * tile.lanes, tile.channels_in(first));
      zero_points.load(back, pixel, last * tile.lanes, tile.channels_in(last));
      e.pack(front, front, back, DataType::s16);
    }
    e.add_s16_saturating(tile.at(pixel, first), tile.at(pixel, first), front);
  }
}

// Narrows as many of a pixel's vectors as fit into one register, and stores them together.
void store_narrow(Emitter& e, const StoreConf& conf, const Tile& tile) {
  const int size = size_of(conf.dst.type);
  Cursor dst(e, conf.dst, tile.position);
  const int together = std::min(4 / size, dst.longest_access() / tile.lanes);
  for (int first = 0; first < tile.vectors; first += together) {
    const int last = std::min(first + together, tile.vectors) - 1;
    for (int vector = first; vector <= last; vector += 2) {
      pack_to_s16(e, conf, tile, vector, std::min(vector + 1, last));
    }
    const int count = (last - first) * tile.lanes + tile.channels_in(last);
    const auto order = e.packed_order(size);
    for (int pixel = 0; pixel < tile.pixels; ++pixel) {
      const Vec& v = tile.at(pixel, first);
      if (size == 1) e.pack(v, v, last - first >= 2 ? tile.at(pixel, first + 2) : v, conf.dst.type);
      if (count > 4) e.order_packed(v, order);
      store_raw(e, dst.elements(pixel, first * tile.lanes, count), v);
    }
  }
}

void store_each(Emitter& e, const OperandConf& conf, const Tile& tile) {
  Cursor dst(e, conf, tile.position);
  for (int pixel = 0; pixel < tile.pixels; ++pixel) {
    for (int vector = 0; vector < tile.vectors; ++vector) {
      const Elements elements = dst.elements(pixel, vector * tile.lanes, tile.channels_in(vector));
      const Vec& v = tile.at(pixel, vector);
      is_integer(conf.type) ? store_raw(e, elements, v) : store_float(e, elements, v);
    }
  }
}

}  // namespace

void StoreConf::add_words(Words& words) const {
  dst.add_words(words);
  if (zero_point) zero_point->add_words(words);
}

void store_tile(Emitter& e, const StoreConf& conf, Tile& tile) {
  const DataType type = conf.dst.type;
  if (!is_integer(type)) {
    require(!conf.zero_point, "a float dst has no zero point");
    tile.convert_to_f32(e);
    return store_each(e, conf.dst, tile);
  }
  if (type == DataType::s32 && conf.zero_point) add_zero_point_to_s32(e, conf, tile);
  round_to_s32(e, tile, conf.round_down);
  type == DataType::s32 ? store_each(e, conf.dst, tile) : store_narrow(e, conf, tile);
}

}  // namespace pyonednn
