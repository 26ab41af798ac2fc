#include "kernels/depthwise.hpp"

#include <algorithm>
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

// Keeps each vector of B in a register from its first use to its last, while there are registers.
class Weights {
 public:
  Weights(Emitter& e, int registers) : e_(e), registers_(registers) {}

  void expect(int offset) { ++uses_left_[offset]; }

  void lend(const Gpr& b, int offset, const std::function<void(const Source&)>& use) {
    const bool is_last = --uses_left_[offset] == 0;
    if (!is_last && !held_.contains(offset) && std::cmp_less(held_.size(), registers_)) {
      e_.move(held_.emplace(offset, e_.vec()).first->second, e_.ptr[b + offset]);
    }
    held_.contains(offset) ? use(held_.at(offset)) : use(e_.ptr[b + offset]);
    if (is_last) held_.erase(offset);
  }

 private:
  Emitter& e_;
  int registers_;
  std::map<int, int> uses_left_;
  std::map<int, Scoped<Vec>> held_;
};

using Taps = std::vector<Tap>;
using RankedTaps = std::pair<int, Taps>;
using Sums = std::function<const Vec&(int pixel, int vector)>;

class DepthwiseGenerator {
 public:
  explicit DepthwiseGenerator(const DepthwiseConf& conf) : conf_(conf), e_(conf.isa, conf.words()) {
    require(conf.dot == Dot::u8s8 || conf.dot == Dot::s16 || conf.dot == Dot::f32,
            "depthwise takes u8s8, s16 or f32");
    require(conf.windows.rows == 0 || conf.tap_levels == 0, "only a band has loops over taps");
  }

  Code generate() {
    for_each_tile(e_, conf_.tiling, [&](const Position& position, int pixels, int channels) {
      Tile tile(e_, position, pixels, channels, accumulator_of(conf_.dot));
      if (conf_.dot == Dot::s16) {
        accumulate_pairs(tile);
      } else {
        start_tile(e_, conf_.epilogue, tile);
        accumulate(tile,
                   [&](int pixel, int vector) -> const Vec& { return tile.at(pixel, vector); });
      }
      for (const Vec& sum : tile.values) e_.end_dots(conf_.dot, sum);
      finish_tile(e_, conf_.epilogue, tile);
    });
    return e_.finish();
  }

 private:
  int element_bytes() const {
    if (conf_.dot == Dot::f32) return 4;
    return conf_.dot == Dot::s16 && conf_.windows.rows == 0 ? 2 : 1;
  }
  // The vectors of sums that one load of A feeds.
  int together() const { return bytes_ ? bytes_->vectors() : conf_.dot == Dot::s16 ? 2 : 1; }

  // Interleaving words spreads even a few channels over both vectors of a pair.
  void accumulate_pairs(Tile& tile) {
    const auto partners = e_.vecs(tile.vectors % 2 * tile.pixels);
    const auto sum = [&](int pixel, int vector) -> const Vec& {
      return vector < tile.vectors ? tile.at(pixel, vector) : partners[pixel];
    };
    if (conf_.tap_levels > 0) {
      for (const Vec& value : tile.values) e_.zero(value);
      for (const Vec& value : partners) e_.zero(value);
    }
    accumulate(tile, sum);
    for (int pixel = 0; pixel < tile.pixels; ++pixel) {
      for (int vector = 0; vector < tile.vectors; vector += 2) {
        e_.restore_order(tile.values[pixel * tile.vectors + vector], sum(pixel, vector + 1));
      }
    }
  }

  void accumulate(const Tile& tile, const Sums& sum) {
    Windows a(e_, conf_.windows, tile.position, tile.pixels, element_bytes());
    const auto b = e_.gpr();
    e_.imul(b, tile.position.channel, conf_.b_channel);
    e_.add(b, e_.argument("b"));
    if (conf_.dot == Dot::u8s8) bytes_.emplace(e_);
    for_each_tap(e_, conf_.tap_levels, {{"a", a.band()}, {"b", b}}, [&] {
      for (int vector = 0; vector < tile.vectors; vector += together()) {
        multiply(tile, vector, a, b, sum);
      }
    });
    bytes_.reset();
  }

  // Who multiplies each distinct set of A's taps, from left to right within each rank. Floats must
  // be summed in the order of their products, so each product that steps back starts a rank.
  std::map<RankedTaps, std::vector<Use>> uses_by_taps(int pixels) const {
    std::map<RankedTaps, std::vector<Use>> uses;
    for (int pixel = 0; pixel < pixels; ++pixel) {
      int product = 0;
      int rank = 0;
      for (Taps taps : conf_.products) {
        if (conf_.dot == Dot::f32 && product > 0 && taps < conf_.products[product - 1]) ++rank;
        for (Tap& tap : taps) tap.offset += pixel * conf_.windows.pixel;
        uses[{rank, taps}].push_back({pixel, product++});
      }
    }
    return uses;
  }

  // All the products for the vectors that go together, from `first` on.
  void multiply(const Tile& tile, int first, Windows& a, const Gpr& b, const Sums& sum) {
    const int channel = first * tile.lanes;
    int count = std::min(together() * tile.lanes, tile.channels - channel);
    if (a.is_band()) count = e_.vectors_for(count) * tile.lanes;
    const auto uses_of_taps = uses_by_taps(tile.pixels);
    Weights weights(e_, e_.free_vecs() - temporaries());
    for (const auto& [ranked, uses] : uses_of_taps) {
      for (const Use& use : uses) {
        for (int i = 0; i < vectors_of(count); ++i) weights.expect(b_offset(use, first, i));
      }
    }
    std::set<std::pair<int, int>> started;
    for (const auto& entry : uses_of_taps) {
      load_factors(a, entry.first.second, channel, count, [&](int i, const Vec& factor) {
        for (const Use& use : entry.second) {
          const bool starts = conf_.dot == Dot::s16 && conf_.tap_levels == 0 &&
                              started.emplace(use.pixel, i).second;
          weights.lend(b, b_offset(use, first, i), [&](const Source& weight) {
            starts ? e_.first_dot(conf_.dot, sum(use.pixel, first + i), factor, weight)
                   : e_.dot(conf_.dot, sum(use.pixel, first + i), factor, weight);
          });
        }
      });
    }
  }

  int vectors_of(int channels) const {
    return conf_.dot == Dot::s16 ? 2 : e_.vectors_for(channels);
  }

  int b_offset(const Use& use, int first, int i) const {
    const int b_vector = e_.lanes() * conf_.b_channel;
    if (conf_.dot == Dot::s16) return first * b_vector + (2 * use.product + i) * e_.vector_bytes();
    return (first + i) * b_vector + use.product * e_.vector_bytes();
  }

  // What loading and multiplying take. With 16 registers, that is all that a tile leaves.
  int temporaries() const {
    if (bytes_) return bytes_->temporaries();
    if (!e_.has(Feature::avx2)) return e_.free_vecs();
    if (conf_.dot != Dot::s16) return 2;
    // Bytes that are read in place are widened in a third register, which the dots may use next.
    return 2 + std::max(element_bytes() == 1 ? 1 : 0, e_.dot_temporaries(conf_.dot));
  }

  void load_factors(Windows& a, const Taps& taps, int channel, int count,
                    const ByteInterleaver::Use& use) {
    const auto start = [&](int i) { return a.at(taps.at(i), channel); };
    if (bytes_) return bytes_->load(static_cast<int>(taps.size()), start, count, use);
    require(std::cmp_equal(taps.size(), together()), "a product fills a lane");
    const auto factors = e_.vecs(together());
    if (conf_.dot == Dot::f32) {
      load_raw(e_, factors[0], Elements::from(start(0), DataType::f32, count));
    } else if (!a.is_band()) {
      const auto second = e_.vec();
      load_widened(e_, factors[1], Elements::from(start(0), DataType::u8, count), 2);
      load_widened(e_, second, Elements::from(start(1), DataType::u8, count), 2);
      e_.interleave_words(factors[0], factors[1], factors[1], second);
    } else {
      e_.move(factors[1], e_.ptr[start(0)]);
      e_.interleave_words(factors[0], factors[1], factors[1], e_.ptr[start(1)]);
    }
    for (int i = 0; i < together(); ++i) use(i, factors[i]);
  }

  const DepthwiseConf& conf_;
  Emitter e_;
  std::optional<ByteInterleaver> bytes_;
};

}  // namespace

Words DepthwiseConf::words() const {
  Words words{"b"};
  windows.add_words(words);
  TilingConf::add_words(words);
  add_tap_words(words, tap_levels, {"a", "b"});
  epilogue.add_words(words);
  return words;
}

Code DepthwiseConf::generate() const { return DepthwiseGenerator(*this).generate(); }

}  // namespace pyonednn
