#include "kernels/pad.hpp"

#include <array>

namespace pyonednn {
namespace {

class PadGenerator {
 public:
  explicit PadGenerator(const PadConf& conf)
      : conf_(conf),
        e_(conf.isa, conf.words()),
        per_vector_(e_.vector_bytes() / conf.element_size),
        band_(e_.gpr()),
        row_(e_.gpr()),
        column_(e_.gpr()),
        channel_(e_.gpr()),
        zero_point_(e_.vec()),
        offset_(e_.vec()) {
    require(conf.element_size >= size_of(conf.src.type), "the band is no narrower than src");
  }

  Code generate() {
    load_shared(zero_point_, conf_.zero_point);
    load_shared(offset_, conf_.offset);
    e_.xor_(row_, row_);
    rows_until("top", [&] { fill_until("columns"); });
    rows_until("bottom", [&] {
      fill_until("left");
      conf_.dense ? copy_dense() : copy_pixels();
      fill_until("columns");
    });
    rows_until("rows", [&] { fill_until("columns"); });
    return e_.finish();
  }

 private:
  void load_shared(const Vec& d, const std::optional<OperandConf>& operand) {
    if (operand && !operand->per_channel) {
      e_.broadcast(d, e_.load_argument(operand->name), conf_.element_size);
    } else {
      e_.zero(d);
    }
  }

  void load_per_channel(const Vec& d, const std::optional<OperandConf>& operand, int channel,
                        int count) {
    if (!operand || !operand->per_channel) return;
    Cursor cursor(e_, *operand, {row_, column_, channel_});
    load_raw(e_, d, cursor.elements(0, channel, count));
  }

  void rows_until(const char* end, const std::function<void()>& body) {
    e_.sweep(row_, e_.argument(end), one_by_one, [&](int) {
      e_.mov(band_, e_.argument("band_row"));
      e_.imul(band_, row_);
      e_.add(band_, e_.argument("band"));
      e_.xor_(column_, column_);
      body();
    });
  }

  void pixels_until(const char* end, const std::function<void(int channels)>& body) {
    e_.sweep(column_, e_.argument(end), one_by_one, [&](int) {
      e_.xor_(channel_, channel_);
      e_.sweep(channel_, e_.argument("channels"), conf_.channel_pieces, body);
      e_.add(band_, conf_.band_pixel);
    });
  }

  // Subtracts the offset and stores.
  void put(const Vec& value, int channel, int count, int pixel = 0) {
    if (conf_.offset) {
      load_per_channel(offset_, conf_.offset, channel, count);
      e_.sub_integers(value, value, offset_, conf_.element_size);
    }
    const int offset = pixel * conf_.band_pixel + channel * conf_.element_size;
    e_.store(band_ + channel_ * conf_.element_size + offset,
             Emitter::low(value, count * conf_.element_size));
  }

  void fill_until(const char* end) {
    pixels_until(end, [&](int channels) {
      const auto value = e_.vec();
      for (int channel = 0; channel < channels; channel += per_vector_) {
        const int count = std::min(per_vector_, channels - channel);
        load_per_channel(zero_point_, conf_.zero_point, channel, count);
        e_.move(value, zero_point_);
        put(value, channel, count);
      }
    });
  }

  void copy(int channels, int pixels = 1) {
    Cursor src(e_, conf_.src, {row_, column_, channel_});
    const int most = std::min(per_vector_, src.longest_access());
    const auto value = e_.vec();
    for (int pixel = 0; pixel < pixels; ++pixel) {
      for (int channel = 0; channel < channels; channel += most) {
        const int count = std::min(most, channels - channel);
        load_widened(e_, value, src.elements(pixel, channel, count), conf_.element_size);
        put(value, channel, count, pixel);
      }
    }
  }

  void copy_pixels() {
    // Where a pixel has room for one piece only, several pixels share the work of addressing.
    const int piece = conf_.channel_pieces.front();
    if (conf_.channel_pieces.size() == 1 && conf_.band_pixel < 2 * piece * conf_.element_size) {
      e_.xor_(channel_, channel_);
      e_.sweep(column_, e_.argument("right"), std::array{4}, [&](int pixels) {
        copy(piece, pixels);
        e_.add(band_, pixels * conf_.band_pixel);
      });
    }
    pixels_until("right", [&](int channels) { copy(channels); });
  }

  void copy_dense() {
    const auto length = e_.load_argument("right");
    e_.sub(length, column_);
    e_.imul(length, e_.argument("channels"));
    std::vector<int> pieces;
    for (int piece = 4 * per_vector_; piece > 0; piece /= 4) pieces.push_back(piece);
    if (pieces.back() != 1) pieces.push_back(1);
    e_.xor_(channel_, channel_);
    e_.sweep(channel_, length, pieces, [&](int elements) { copy(elements); });
    e_.lea(band_, e_.ptr[band_ + length * conf_.element_size]);
    e_.mov(column_, e_.argument("right"));
  }

  const PadConf& conf_;
  Emitter e_;
  int per_vector_;
  Scoped<Gpr> band_;
  Scoped<Gpr> row_;
  Scoped<Gpr> column_;
  Scoped<Gpr> channel_;
  Scoped<Vec> zero_point_;
  Scoped<Vec> offset_;
};

}  // namespace

Words PadConf::words() const {
  Words words{"band", "band_row", "rows", "columns", "channels", "top", "bottom", "left", "right"};
  src.add_words(words);
  if (zero_point) zero_point->add_words(words);
  if (offset) offset->add_words(words);
  return words;
}

Code PadConf::generate() const { return PadGenerator(*this).generate(); }

}  // namespace pyonednn
