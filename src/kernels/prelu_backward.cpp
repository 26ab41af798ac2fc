#include "kernels/prelu_backward.hpp"

#include <array>

#include "jit/transposes.hpp"

namespace pyonednn {
namespace {

// Beyond a tail lie zeros or a broadcast value, and either may have made a term.
void clear_lanes_from(Emitter& e, const Vec& v, int first) {
  if (first == e.lanes()) return;
  std::vector<int32_t> kept(e.lanes());
  std::fill_n(kept.begin(), first, -1);
  e.and_bits(v, v, e.constant(std::as_bytes(std::span(kept))));
}

using Body = std::function<void(int piece)>;

class Generator {
 public:
  Generator(Emitter& e, const PreluBackwardConf& conf, const Position& position)
      : e_(e),
        conf_(conf),
        kept_(conf.diff_weights.store.dst),
        position_(position),
        traffic_(e, conf.access) {}

  void run() {
    sweep(position_.row, "rows", one_by_one, [&](int) {
      if (!kept_.per_channel) {
        over_pixels([&](int pixels) {
          summing(pixels, 1, [&](const Tile& sums) {
            over_channels([&](int channels) { differentiate(pixels, channels, sums); });
          });
        });
      } else if (!kept_.per_pixel && !conf_.tiling.channels_innermost) {
        over_channels([&](int channels) {
          summing(1, channels, [&](const Tile& sums) {
            over_pixels([&](int pixels) { differentiate(pixels, channels, sums); });
          });
        });
      } else {
        over_pixels([&](int pixels) {
          over_channels([&](int channels) {
            summing(pixels, channels,
                    [&](const Tile& sums) { differentiate(pixels, channels, sums); });
          });
        });
      }
    });
    traffic_.finish();
  }

 private:
  void sweep(const Gpr& index, const char* end, std::span<const int> pieces, const Body& body) {
    e_.xor_(index.cvt32(), index.cvt32());
    e_.sweep(index, e_.argument(end), pieces, body);
  }
  void over_pixels(const Body& body) {
    sweep(position_.pixel, "pixels", conf_.tiling.pixel_pieces, body);
  }
  void over_channels(const Body& body) {
    sweep(position_.channel, "channels", conf_.tiling.channel_pieces, body);
  }

  // Lends the body a tile to add terms to, and then finishes it.
  void summing(int pixels, int channels, const std::function<void(const Tile& sums)>& body) {
    Tile sums(e_, position_, kept_.per_pixel ? pixels : 1, channels, DataType::f32);
    for (const Vec& sum : sums.values) e_.zero(sum);
    body(sums);
    if (!kept_.per_channel) {
      for (const Vec& sum : sums.values) sum_lanes(e_, sum);
    }
    finish_tile(e_, conf_.diff_weights, sums);
  }

  void differentiate(int pixels, int channels, const Tile& sums) {
    Tile gradients = traffic_.load(conf_.diff_dst, position_, pixels, channels);
    gradients.convert_to_f32(e_);
    propagate(gradients, sums);
    traffic_.store(conf_.diff_src, gradients);
  }

  // `gradients` holds diff_dst before, and diff_src after.
  void propagate(const Tile& gradients, const Tile& sums) {
    Traffic::Reader src(traffic_, conf_.src, gradients);
    Cursor weights(e_, conf_.weights, position_);
    const auto zero = e_.vec();
    const auto slope = e_.vec();
    const auto x = e_.vec();
    e_.zero(zero);
    for (int vector = 0; vector < gradients.vectors; ++vector) {
      const int channel = vector * gradients.lanes;
      const int count = gradients.channels_in(vector);
      const bool new_slope = conf_.weights.per_channel || vector == 0;
      for (int pixel = 0; pixel < gradients.pixels; ++pixel) {
        const Vec& gradient = gradients.at(pixel, vector);
        const Vec& sum = sums.at(kept_.per_pixel ? pixel : 0, kept_.per_channel ? vector : 0);
        src.load(x, pixel, vector);
        if (is_integer(conf_.src.type)) e_.s32_to_f32(x, x);
        if (conf_.weights.per_pixel || (pixel == 0 && new_slope)) {
          weights.load_f32(slope, pixel, channel, count);
        }
        const auto product = e_.vec();
        e_.min_f32(product, zero, x);
        e_.mul_f32(product, product, gradient);
        if (!kept_.per_channel) clear_lanes_from(e_, product, count);
        e_.add_f32(sum, sum, product);
        e_.mul_f32(product, gradient, slope);
        e_.select(gradient, zero, Compare::lt, x, gradient, product);
      }
    }
  }

  Emitter& e_;
  const PreluBackwardConf& conf_;
  const OperandConf& kept_;  // where it broadcasts, terms are summed
  Position position_;
  Traffic traffic_;
};

}  // namespace

Words PreluBackwardConf::words() const {
  Words words;
  TilingConf::add_words(words);
  for (const OperandConf* input : {&src, &weights, &diff_dst}) input->add_words(words);
  diff_src.add_words(words);
  diff_weights.add_words(words);
  return words;
}

Code PreluBackwardConf::generate() const {
  Emitter e(isa, words());
  const auto row = e.gpr();
  const auto pixel = e.gpr();
  const auto channel = e.gpr();
  Generator(e, *this, {row, pixel, channel}).run();
  return e.finish();
}

}  // namespace pyonednn
