#include "epilogue/store.hpp"

#include <array>
#include <bit>

#include "jit/bytes.hpp"

namespace pyonednn {
namespace {

constexpr float largest_s32_float = 2147483520.0F;
constexpr uint32_t lowest_s32 = 0x80000000;
constexpr uint32_t highest_s32 = 0x7fffffff;

// Only the top needs a clamp: NaN and anything too low convert to the lowest s32 by themselves.
void round_to_s32(Emitter& e, const StoreConf& conf, const Vec& v, const Vec& ceiling) {
  if (conf.round_down) e.round_f32(v, v, Rounding::down);
  if (!conf.bounded) e.min_f32(v, ceiling, v);
  e.f32_to_s32(v, v);
}

void round_to_s32(Emitter& e, const StoreConf& conf, Tile& tile) {
  if (tile.type == DataType::s32) return;
  const auto ceiling = e.vec();
  if (!conf.bounded) e.move(ceiling, e.splat(largest_s32_float));
  for (const Vec& v : tile.values) round_to_s32(e, conf, v, ceiling);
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
        round_to_s32(e, conf, v, ceiling);
      },
      [&](const Vec& v, const Vec& zero_point) { add_saturating(e, v, zero_point); });
  tile.type = DataType::s32;
}

// The vectors that are narrowed into one register: a few of each of some pixels.
struct Bundle {
  int pixel;
  int pixels;
  int vector;
  int vectors;

  // Each pixel's share of the register, in vectors.
  int width() const { return static_cast<int>(std::bit_ceil(static_cast<unsigned>(vectors))); }
  int slots() const { return pixels * width(); }
  // A slot that is left over repeats the one before.
  int pixel_in(int slot) const { return pixel + std::min(slot / width(), pixels - 1); }
  int vector_in(int slot) const { return vector + std::min(slot % width(), vectors - 1); }
  const Vec& in(const Tile& tile, int slot) const {
    return tile.at(pixel_in(slot), vector_in(slot));
  }
};

// `together` of a pixel's vectors may go out in one store, and a register holds `room`.
std::vector<Bundle> bundles_of(const Tile& tile, int together, int room) {
  std::vector<Bundle> bundles;
  for (int vector = 0; vector < tile.vectors; vector += together) {
    Bundle bundle{0, 0, vector, std::min(together, tile.vectors - vector)};
    for (; bundle.pixel < tile.pixels; bundle.pixel += bundle.pixels) {
      bundle.pixels = std::min(room / bundle.width(), tile.pixels - bundle.pixel);
      bundles.push_back(bundle);
    }
  }
  return bundles;
}

// Packs vectors two by two into s16, where adding the zero point saturates at no extra cost.
void pack_to_s16(Emitter& e, const StoreConf& conf, const Tile& tile,
                 const std::vector<Bundle>& bundles) {
  std::optional<Cursor> zero_points;
  if (conf.zero_point) zero_points.emplace(e, *conf.zero_point, tile.position);
  const auto held = e.vecs(2);
  using Place = std::pair<int, int>;
  std::optional<std::array<Place, 2>> loaded;
  const auto zero_points_for = [&](const Bundle& bundle, int slot) -> const Vec& {
    const auto place = [&](int i) {
      return Place{zero_points->conf().per_pixel ? bundle.pixel_in(slot + i) : 0,
                   zero_points->conf().per_channel ? bundle.vector_in(slot + i) : 0};
    };
    if (const std::array wanted{place(0), place(1)}; loaded != wanted) {
      for (size_t i = 0; i < wanted.size(); ++i) {
        const auto [pixel, vector] = wanted.at(i);
        zero_points->load(held[i], pixel, vector * tile.lanes, tile.channels_in(vector));
      }
      e.pack(held[0], held[0], held[1], DataType::s16);
      loaded = wanted;
    }
    return held[0];
  };
  for (const int slot : {0, 2}) {
    for (const Bundle& bundle : bundles) {
      if (slot >= bundle.slots()) continue;
      const Vec& v = bundle.in(tile, slot);
      e.pack(v, v, bundle.in(tile, slot + 1), DataType::s16);
      if (zero_points) e.add_s16_saturating(v, v, zero_points_for(bundle, slot));
    }
  }
}

void store_narrow(Emitter& e, const StoreConf& conf, const Tile& tile) {
  const int size = size_of(conf.dst.type);
  Cursor dst(e, conf.dst, tile.position);
  const int together = std::min(4 / size, dst.longest_access() / tile.lanes);
  const std::vector<Bundle> bundles = bundles_of(tile, together, 4 / size);
  pack_to_s16(e, conf, tile, bundles);
  std::vector<Vec> packed;
  for (const Bundle& bundle : bundles) {
    const Vec& v = packed.emplace_back(bundle.in(tile, 0));
    if (size == 1) e.pack(v, v, bundle.slots() > 2 ? bundle.in(tile, 2) : v, conf.dst.type);
  }
  if (conf.looks_up) look_up_bytes(e, packed, e.load_argument("table"));
  const auto order = e.packed_order(size);
  for (const Bundle& bundle : bundles) {
    const Vec& v = bundle.in(tile, 0);
    const int first = bundle.vector * tile.lanes;
    const int count = std::min(bundle.vectors * tile.lanes, tile.channels - first);
    if (count > 4 || bundle.pixels > 1) e.order_packed(v, order);
    for (int part = 0; part < bundle.pixels; ++part) {
      store_part(e, dst.elements(bundle.pixel + part, first, count), v,
                 bundle.width() * tile.lanes * size, part);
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
  if (looks_up) words.emplace_back("table");
}

void store_tile(Emitter& e, const StoreConf& conf, Tile& tile) {
  const DataType type = conf.dst.type;
  require(!conf.looks_up || size_of(type) == 1, "a table takes bytes");
  if (!is_integer(type)) {
    require(!conf.zero_point, "a float dst has no zero point");
    tile.convert_to_f32(e);
    return store_each(e, conf.dst, tile);
  }
  if (type == DataType::s32 && conf.zero_point) add_zero_point_to_s32(e, conf, tile);
  round_to_s32(e, conf, tile);
  type == DataType::s32 ? store_each(e, conf.dst, tile) : store_narrow(e, conf, tile);
}

}  // namespace pyonednn
