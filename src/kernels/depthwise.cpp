#include "kernels/depthwise.hpp"

#include <map>
#include <optional>
#include <set>

#include "jit/bytes.hpp"

namespace pyonednn {
namespace {

struct Use {
  int pixel;
  int product;
};

using RankedTaps = std::pair<int, std::vector<int>>;

class DepthwiseGenerator {
 public:
  explicit DepthwiseGenerator(const DepthwiseConf& conf)
      : conf_(conf),
        e_(conf.isa, conf.words()),
        element_bytes_(conf.dot == Dot::f32   ? 4
                       : conf.dot == Dot::s16 ? 2
                                              : 1),
        together_(conf.dot == Dot::s16 ? 2 : 1) {
    require(conf.dot == Dot::u8s8 || conf.dot == Dot::s16 || conf.dot == Dot::f32,
            "depthwise takes u8s8, s16 or f32");
  }

  Code generate() {
    for_each_tile(e_, conf_.tiling, [&](const Position& position, int pixels, int channels) {
      Tile tile(e_, position, pixels, channels, accumulator_of(conf_.dot));
      if (conf_.dot == Dot::u8s8) bytes_.emplace(e_);
      accumulate(tile);
      for (const Vec& sum : tile.values) e_.end_dots(conf_.dot, sum);
      bytes_.reset();  // The epilogue needs its register.
      finish_tile(e_, conf_.epilogue, tile);
    });
    return e_.finish();
  }

 private:
  void accumulate(Tile& tile) {
    const auto a = e_.load_argument("a");
    const auto b = e_.load_argument("b");
    advance(e_, a, tile.position.row, "a_row");
    advance(e_, a, tile.position.pixel, conf_.a_pixel);
    advance(e_, a, tile.position.channel, element_bytes_);
    advance(e_, b, tile.position.channel, conf_.b_channel);

    // Interleaving spreads even a few channels over both vectors of a pair.
    const auto partners = e_.vecs(tile.vectors % together_ * tile.pixels);
    const auto sum = [&](int pixel, int vector) -> const Vec& {
      return vector < tile.vectors ? tile.at(pixel, vector) : partners[pixel];
    };
    if (conf_.tap_levels > 0) {
      for (const Vec& value : tile.values) e_.zero(value);
      for (const Vec& value : partners) e_.zero(value);
    }
    for_each_tap(e_, conf_.tap_levels, {{"a", a}, {"b", b}}, [&] {
      for (int vector = 0; vector < tile.vectors; vector += together_) {
        multiply(tile.pixels, a + vector * tile.lanes * element_bytes_,
                 b + vector * tile.lanes * conf_.b_channel,
                 [&](int pixel, int half) -> const Vec& { return sum(pixel, vector + half); });
      }
    });
    for (int pixel = 0; together_ == 2 && pixel < tile.pixels; ++pixel) {
      for (int vector = 0; vector < tile.vectors; vector += 2) {
        e_.restore_order(tile.values[pixel * tile.vectors + vector], sum(pixel, vector + 1));
      }
    }
  }

  // Who multiplies each distinct set of A's taps, by rising address within each rank. Floats must
  // be summed in the order of their products, so each product that steps back starts a rank.
  std::map<RankedTaps, std::vector<Use>> uses_by_taps(int pixels) const {
    std::map<RankedTaps, std::vector<Use>> uses;
    for (int pixel = 0; pixel < pixels; ++pixel) {
      int product = 0;
      int rank = 0;
      for (std::vector<int> taps : conf_.products) {
        if (conf_.dot == Dot::f32 && product > 0 && taps < conf_.products[product - 1]) ++rank;
        for (int& offset : taps) offset += pixel * conf_.a_pixel;
        uses[{rank, taps}].push_back({pixel, product++});
      }
    }
    return uses;
  }

  // All the products for one vector of A's channels.
  void multiply(int pixels, const Location& a, const Location& b,
                const std::function<const Vec&(int pixel, int half)>& sum) {
    const auto factors = e_.vecs(together_);
    std::set<int> started;
    for (const auto& [ranked, uses] : uses_by_taps(pixels)) {
      load_factors(factors, a, ranked.second);
      for (const auto& [pixel, product] : uses) {
        const bool first = conf_.tap_levels == 0 && started.insert(pixel).second;
        for (int half = 0; half < together_; ++half) {
          const auto weights = e_.ptr[b + (product * together_ + half) * e_.vector_bytes()];
          first ? e_.first_dot(conf_.dot, sum(pixel, half), factors[half], weights)
                : e_.dot(conf_.dot, sum(pixel, half), factors[half], weights);
        }
      }
    }
  }

  void load_factors(const std::vector<Scoped<Vec>>& factors, const Location& a,
                    const std::vector<int>& taps) {
    if (bytes_) {
      std::vector<Location> starts(taps.size());
      std::ranges::transform(taps, starts.begin(), [&](int tap) { return a + tap; });
      return bytes_->load(factors[0], starts);
    }
    require(std::cmp_equal(taps.size(), together_), "a product fills a lane");
    e_.move(factors.back(), e_.ptr[a + taps[0]]);
    if (together_ == 2)
      e_.interleave_words(factors[0], factors[1], factors[1], e_.ptr[a + taps[1]]);
  }

  const DepthwiseConf& conf_;
  Emitter e_;
  int element_bytes_;
  int together_;  // the vectors of sums that one load of A feeds
  std::optional<ByteInterleaver> bytes_;
};

}  // namespace

Words DepthwiseConf::words() const {
  Words words{"a", "a_row", "b"};
  TilingConf::add_words(words);
  add_tap_words(words, tap_levels, {"a", "b"});
  epilogue.add_words(words);
  return words;
}

Code DepthwiseConf::generate() const { return DepthwiseGenerator(*this).generate(); }

}  // namespace pyonednn
