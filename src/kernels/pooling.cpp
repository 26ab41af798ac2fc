#include "kernels/pooling.hpp"

#include <limits>

#include "jit/bytes.hpp"

namespace pyonednn {
namespace {

constexpr uint32_t lowest_s32 = 0x80000000;
constexpr uint32_t four_lowest_s8 = 0x80808080;

// One tap, as the step of an epilogue that takes it into a tile of floats.
BinaryStep tap_step(const PoolingConf& conf) {
  const auto algorithm = conf.fold == Fold::max ? BinaryAlgorithm::max : BinaryAlgorithm::add;
  return {algorithm, conf.src, conf.zero_point, conf.scale};
}

class PoolingGenerator {
 public:
  explicit PoolingGenerator(const PoolingConf& conf) : conf_(conf), e_(conf.isa, conf.words()) {}

  Code generate() {
    const bool stays_integer =
        conf_.fold == Fold::max && is_integer(conf_.src.type) && !conf_.zero_point && !conf_.scale;
    for_each_tile(e_, conf_.tiling, [&](const Position& position, int pixels, int channels) {
      if (conf_.fold == Fold::max_of_bytes) return pool_bytes(position, pixels, channels);
      Tile tile(e_, position, pixels, channels, stays_integer ? DataType::s32 : DataType::f32);
      stays_integer ? fold_integers(tile) : fold_floats(tile);
      if (conf_.fold == Fold::mean) divide_by_taps(tile);
      finish_tile(e_, conf_.epilogue, tile);
    });
    return e_.finish();
  }

 private:
  void for_each_window_tap(const Position& position,
                           const std::function<void(const Position& tap)>& body) {
    const auto offset = e_.load_argument("window_row");
    e_.imul(offset, position.row);
    for_each_tap(e_, conf_.tap_levels, {{"window", offset}},
                 [&] { body({offset, position.pixel, position.channel}); });
  }

  void fold_floats(Tile& tile) {
    const float start = conf_.fold == Fold::max ? -std::numeric_limits<float>::infinity() : 0;
    for (const Vec& v : tile.values) e_.move(v, e_.splat(start));
    const Position position = tile.position;
    for_each_window_tap(position, [&](const Position& tap) {
      tile.position = tap;
      inject(e_, tap_step(conf_), tile);
    });
    tile.position = position;
  }

  void fold_integers(const Tile& tile) {
    for (const Vec& v : tile.values) e_.move(v, e_.splat_bits(lowest_s32));
    for_each_window_tap(tile.position, [&](const Position& tap) {
      Cursor src(e_, conf_.src, tap);
      tile.combine(
          e_, Variation().with(conf_.src),
          [&](const Vec& w, int pixel, int vector) {
            src.load(w, pixel, vector * tile.lanes, tile.channels_in(vector));
          },
          [&](const Vec& v, const Vec& w) { e_.max_s32(v, v, w); });
    });
  }

  void divide_by_taps(const Tile& tile) {
    const auto count = e_.gpr();
    const auto divisor = e_.vec();
    e_.mov(count, 1);
    for (int level = 0; level < conf_.tap_levels; ++level) {
      e_.imul(count, e_.argument("taps" + std::to_string(level)));
    }
    e_.broadcast(divisor, count);
    e_.s32_to_f32(divisor, divisor);
    for (const Vec& v : tile.values) e_.div_f32(v, v, divisor);
  }

  void pool_bytes(const Position& position, int pixels, int channels) {
    const DataType type = conf_.src.type;
    const StoreConf& store = conf_.epilogue.store;
    require(size_of(type) == 1 && store.dst.type == type && conf_.epilogue.steps.empty() &&
                !store.zero_point && !conf_.zero_point && !conf_.scale,
            "bytes are stored as they came");
    const int width = e_.vector_bytes();
    const int vectors = (channels + width - 1) / width;
    const auto best = e_.vecs(pixels * vectors);
    const auto for_each_vector = [&](Cursor cursor, const auto& visit) {
      for (int pixel = 0; pixel < pixels; ++pixel) {
        const Location first = cursor.elements(pixel, 0, channels).at(0);
        for (int vector = 0; vector < vectors; ++vector) {
          const int count = std::min(width, channels - vector * width);
          visit(best[pixel * vectors + vector],
                Elements::from(first + vector * width, type, count));
        }
      }
    };
    for (const Vec& v : best) e_.move(v, e_.splat_bits(type == DataType::s8 ? four_lowest_s8 : 0));
    for_each_window_tap(position, [&](const Position& tap) {
      for_each_vector(Cursor(e_, conf_.src, tap),
                      [&](const Vec& v, const Elements& bytes) { max_bytes(e_, v, bytes); });
    });
    for_each_vector(Cursor(e_, store.dst, position),
                    [&](const Vec& v, const Elements& bytes) { store_raw(e_, bytes, v); });
  }

  const PoolingConf& conf_;
  Emitter e_;
};

}  // namespace

Words PoolingConf::words() const {
  Words words{"window_row"};
  TilingConf::add_words(words);
  add_tap_words(words, tap_levels, {"window"});
  tap_step(*this).add_words(words);
  epilogue.add_words(words);
  return words;
}

Code PoolingConf::generate() const { return PoolingGenerator(*this).generate(); }

}  // namespace pyonednn
