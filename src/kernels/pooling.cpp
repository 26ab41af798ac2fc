#include "kernels/pooling.hpp"

#include <limits>

#include "jit/bytes.hpp"
#include "jit/long_sums.hpp"

namespace pyonednn {
namespace {

constexpr uint32_t lowest_s32 = 0x80000000;
constexpr uint32_t four_lowest_s8 = 0x80808080;

// Counts of taps, as powers of two.
constexpr int window_bits = 31;
constexpr int float_block_bits = 6;  // It shapes a result's bits: see docs/quantization.md.
constexpr int byte_block_bits = 16;  // f32 holds the sum of so many bytes exactly.

void for_each_window_tap(Emitter& e, const PoolingConf& conf, const Position& position,
                         const std::function<void(const Position& tap)>& body) {
  const auto offset = e.load_argument("window_row");
  e.imul(offset, position.row);
  for_each_tap(e, conf.tap_levels, {{"window", offset}},
               [&] { body({offset, position.pixel, position.channel}); });
}

// Applies an operand's values at `position`, widened to s32 or f32, to each register of the tile.
void combine(Emitter& e, const Tile& tile, const OperandConf& operand, const Position& position,
             const std::function<void(const Vec& v, const Vec& w)>& apply) {
  Cursor cursor(e, operand, position);
  tile.combine(
      e, Variation().with(operand),
      [&](const Vec& w, int pixel, int vector) {
        cursor.load(w, pixel, vector * tile.lanes, tile.channels_in(vector));
      },
      apply);
}

class MaxGenerator {
 public:
  explicit MaxGenerator(const PoolingConf& conf) : conf_(conf), e_(conf.isa, conf.words()) {}

  Code generate() {
    const bool stays_integer = is_integer(conf_.src.type) && !conf_.zero_point && !conf_.scale;
    for_each_tile(e_, conf_.tiling, [&](const Position& position, int pixels, int channels) {
      if (conf_.fold == Fold::max_of_bytes) return pool_bytes(position, pixels, channels);
      Tile tile(e_, position, pixels, channels, stays_integer ? DataType::s32 : DataType::f32);
      stays_integer ? fold_integers(tile) : fold_floats(tile);
      finish_tile(e_, conf_.epilogue, tile);
    });
    return e_.finish();
  }

 private:
  void fold_floats(Tile& tile) {
    for (const Vec& v : tile.values) e_.move(v, e_.splat(-std::numeric_limits<float>::infinity()));
    const Position position = tile.position;
    for_each_window_tap(e_, conf_, position, [&](const Position& tap) {
      tile.position = tap;
      inject(e_, BinaryStep{BinaryAlgorithm::max, conf_.src, conf_.zero_point, conf_.scale}, tile);
    });
    tile.position = position;
  }

  void fold_integers(const Tile& tile) {
    for (const Vec& v : tile.values) e_.move(v, e_.splat_bits(lowest_s32));
    for_each_window_tap(e_, conf_, tile.position, [&](const Position& tap) {
      combine(e_, tile, conf_.src, tap, [&](const Vec& v, const Vec& w) { e_.max_s32(v, v, w); });
    });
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
    for_each_window_tap(e_, conf_, position, [&](const Position& tap) {
      for_each_vector(Cursor(e_, conf_.src, tap),
                      [&](const Vec& v, const Elements& bytes) { max_bytes(e_, v, bytes); });
    });
    for_each_vector(Cursor(e_, store.dst, position),
                    [&](const Vec& v, const Elements& bytes) { store_raw(e_, bytes, v); });
  }

  const PoolingConf& conf_;
  Emitter e_;
};

// The tile sums one block of taps at a time, and hands each full block on to the stack.
class MeanGenerator {
 public:
  explicit MeanGenerator(const PoolingConf& conf) : conf_(conf), e_(conf.isa, conf.words()) {}

  Code generate() {
    const int vectors =
        conf_.tiling.pixel_pieces.at(0) * e_.vectors_for(conf_.tiling.channel_pieces.at(0));
    if (is_integer(conf_.src.type)) {
      e_.with_stack(WideTotals::bytes_for(e_, vectors), [&](const Gpr& buffer) {
        WideTotals totals(e_, buffer, vectors);
        for_each_mean([&](const Tile& tile, const Gpr& taps) { of_integers(tile, taps, totals); });
      });
    } else {
      require(!conf_.zero_point, "a float src has no zero point");
      const int levels = window_bits - float_block_bits;
      e_.with_stack(SumTree::bytes_for(e_, vectors, levels), [&](const Gpr& buffer) {
        SumTree tree(e_, buffer);
        for_each_mean([&](const Tile& tile, const Gpr& taps) { of_floats(tile, taps, tree); });
      });
    }
    return e_.finish();
  }

 private:
  // `average` starts from zeros, counts the taps, and leaves f32 means in the tile.
  void for_each_mean(const std::function<void(const Tile& tile, const Gpr& taps)>& average) {
    for_each_tile(e_, conf_.tiling, [&](const Position& position, int pixels, int channels) {
      Tile tile(e_, position, pixels, channels, DataType::f32);
      const auto taps = e_.gpr();
      e_.mov(taps, 0);
      clear(tile);
      average(tile, taps);
      if (conf_.scale) inject(e_, BinaryStep{BinaryAlgorithm::mul, *conf_.scale, {}, {}}, tile);
      finish_tile(e_, conf_.epilogue, tile);
    });
  }

  void clear(const Tile& tile) {
    for (const Vec& v : tile.values) e_.zero(v);
  }

  void sum_in_blocks(const Tile& tile, const Gpr& taps, int block_bits,
                     const std::function<void()>& hand_on) {
    for_each_window_tap(e_, conf_, tile.position, [&](const Position& tap) {
      combine(e_, tile, conf_.src, tap, [&](const Vec& v, const Vec& w) {
        is_integer(conf_.src.type) ? e_.add_s32(v, v, w) : e_.add_f32(v, v, w);
      });
      Xbyak::Label within_block;
      e_.inc(taps);
      e_.test(taps, (1 << block_bits) - 1);
      e_.jnz(within_block);
      hand_on();
      clear(tile);
      e_.L(within_block);
    });
  }

  void of_floats(const Tile& tile, const Gpr& taps, SumTree& tree) {
    const auto full_blocks = [&](int taps_left_out) {
      auto count = e_.gpr();
      e_.lea(count, e_.ptr[taps - taps_left_out]);
      e_.shr(count, float_block_bits);
      return count;
    };
    sum_in_blocks(tile, taps, float_block_bits, [&] { tree.add(tile.values, full_blocks(1)); });
    tree.finish(tile.values, full_blocks(0));
    divide(tile, divisor_for(taps));
  }

  void of_integers(const Tile& tile, const Gpr& taps, WideTotals& totals) {
    const bool are_bytes = size_of(conf_.src.type) == 1;
    sum_in_blocks(tile, taps, are_bytes ? byte_block_bits : 0, [&] { totals.add(tile.values); });
    const auto divisor = divisor_for(taps);
    Xbyak::Label done;
    if (are_bytes) {
      Xbyak::Label long_window;
      e_.cmp(divisor, 1 << byte_block_bits);
      e_.jge(long_window);
      of_one_byte_block(tile, taps, divisor);
      e_.jmp(done);
      e_.L(long_window);
      totals.add(tile.values);
      clear(tile);
    }
    with_zero_points(tile, [&](const Vec& v, const Vec& zero_point) { e_.move(v, zero_point); });
    totals.take_means(tile.values, taps, divisor);
    e_.L(done);
  }

  // Both sides of the division are exact in f32, and then rounding through f64 changes no bit.
  void of_one_byte_block(const Tile& tile, const Gpr& taps, const Gpr& divisor) {
    const auto count = e_.vec();
    if (conf_.zero_point) e_.broadcast(count, taps);
    with_zero_points(tile, [&](const Vec& v, const Vec& zero_point) {
      const auto excess = e_.vec();
      e_.mul_s32(excess, count, zero_point);
      e_.sub_integers(v, v, excess);
    });
    for (const Vec& v : tile.values) e_.s32_to_f32(v, v);
    divide(tile, divisor);
  }

  void with_zero_points(const Tile& tile,
                        const std::function<void(const Vec& v, const Vec& zero_point)>& apply) {
    if (conf_.zero_point) combine(e_, tile, *conf_.zero_point, tile.position, apply);
  }

  Scoped<Gpr> divisor_for(const Gpr& taps) {
    if (conf_.fold == Fold::padded_mean) return e_.load_argument("volume");
    auto divisor = e_.gpr();
    e_.mov(divisor, taps);
    return divisor;
  }

  void divide(const Tile& tile, const Gpr& divisor) {
    const auto each = e_.vec();
    e_.broadcast(each, divisor);
    e_.s32_to_f32(each, each);
    for (const Vec& v : tile.values) e_.div_f32(v, v, each);
  }

  const PoolingConf& conf_;
  Emitter e_;
};

}  // namespace

Words PoolingConf::words() const {
  Words words{"window_row"};
  if (fold == Fold::padded_mean) words.emplace_back("volume");
  TilingConf::add_words(words);
  add_tap_words(words, tap_levels, {"window"});
  src.add_words(words);
  if (zero_point) zero_point->add_words(words);
  if (scale) scale->add_words(words);
  epilogue.add_words(words);
  return words;
}

Code PoolingConf::generate() const {
  const bool is_max = fold == Fold::max || fold == Fold::max_of_bytes;
  return is_max ? MaxGenerator(*this).generate() : MeanGenerator(*this).generate();
}

}  // namespace pyonednn
