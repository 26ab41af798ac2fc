#include "kernels/winograd_dst.hpp"

#include <array>
#include <bit>

#include "kernels/tiling.hpp"

namespace pyonednn {
namespace {

// The stack holds the transform's buffer, one tile's results for a piece of channels, and that
// tile's range of pixels, for which the epilogue leaves no registers.
class WinogradDstGenerator {
 public:
  explicit WinogradDstGenerator(const WinogradDstConf& conf)
      : conf_(conf),
        e_(conf.isa, conf.words()),
        transform_(e_, conf.matrix, DataType::s32),
        side_(transform_.outputs()),
        pixel_bytes_(e_.vectors_for(conf.channel_pieces.at(0)) * e_.vector_bytes()),
        results_(transform_.buffer_bytes()),
        range_(results_ + side_ * side_ * pixel_bytes_),
        row_(e_.gpr()),
        pixel_(e_.gpr()),
        channel_(e_.gpr()) {
    require(std::has_single_bit(static_cast<unsigned>(side_)), "a tile's side is a power of two");
  }

  Code generate() {
    e_.with_stack(range_ + e_.vector_bytes(), [&](const Gpr& stack) {
      stack_ = stack;
      for_each_tile([&] {
        e_.xor_(channel_, channel_);
        e_.sweep(channel_, e_.argument("channels"), conf_.channel_pieces, [&](int channels) {
          sum_parts(e_.vectors_for(channels));
          finish(channels);
        });
      });
    });
    return e_.finish();
  }

 private:
  Xbyak::Address first_pixel() const { return e_.qword[stack_ + range_]; }
  Xbyak::Address end_pixel() const { return e_.qword[stack_ + range_ + sizeof(int64_t)]; }

  // The body leaves `pixel_` at the tile's end.
  void for_each_tile(const std::function<void()>& body) {
    Xbyak::Label again;
    e_.xor_(pixel_, pixel_);
    e_.L(again);
    e_.mov(first_pixel(), pixel_);
    e_.add(pixel_, side_);
    e_.cmp(pixel_, e_.argument("pixels"));
    e_.cmovg(pixel_, e_.argument("pixels"));
    e_.mov(end_pixel(), pixel_);
    body();
    e_.cmp(pixel_, e_.argument("pixels"));
    e_.jl(again);
  }

  void sum_parts(int vectors) {
    const auto m = e_.load_argument("m");
    e_.lea(m, e_.ptr[m + channel_ * sizeof(int32_t)]);
    e_.mov(pixel_, first_pixel());
    e_.shr(pixel_, std::countr_zero(static_cast<unsigned>(side_)));
    advance(e_, m, pixel_, "m_tile");
    transform_part(m, vectors, false);
    const auto others = e_.load_argument("parts");
    e_.dec(others);
    e_.repeat(others, [&] {
      e_.add(m, e_.argument("m_part"));
      transform_part(m, vectors, true);
    });
  }

  void transform_part(const Gpr& m, int vectors, bool adds) {
    const auto results = e_.gpr();
    const auto factor = e_.vec();
    e_.lea(results, e_.ptr[stack_ + results_]);
    e_.move(factor, e_.splat_bits(conf_.factor));
    e_.repeat(vectors, [&] {
      GridLines columns(e_, m, "m_row", "m_column");
      transform_.emit(
          stack_,
          [&](const Vec& v, int row, int column) { e_.move(v, e_.ptr[columns.at(column, row)]); },
          [&](const Vec& v, int row, int column) {
            const Location result = results + (row * side_ + column) * pixel_bytes_;
            e_.mul_s32(v, v, factor);
            if (conf_.shift > 0) e_.shift_right_signed(v, v, conf_.shift);
            if (adds) e_.add_s32(v, v, e_.ptr[result]);
            e_.store(result, v);
          });
      e_.add(m, e_.vector_bytes());
      e_.add(results, e_.vector_bytes());
    });
    e_.sub(m, vectors * e_.vector_bytes());
  }

  void finish(int channels) {
    const unsigned room = (e_.free_vecs() - epilogue_registers) / e_.vectors_for(channels);
    const std::array pixel_pieces{std::min(side_, static_cast<int>(std::bit_floor(room))), 1};
    e_.xor_(row_, row_);
    e_.sweep(row_, e_.argument("rows"), one_by_one, [&](int) {
      e_.mov(pixel_, first_pixel());
      e_.sweep(pixel_, end_pixel(), pixel_pieces, [&](int pixels) {
        Tile tile(e_, {row_, pixel_, channel_}, pixels, channels, DataType::s32);
        load_results(tile);
        finish_tile(e_, conf_.epilogue, tile);
      });
    });
  }

  void load_results(const Tile& tile) {
    const auto offset = e_.gpr();
    e_.lea(offset, e_.ptr[pixel_ + row_ * side_]);
    e_.sub(offset, first_pixel());
    e_.imul(offset, offset, pixel_bytes_);
    for (int pixel = 0; pixel < tile.pixels; ++pixel) {
      const Location results = stack_ + offset + (results_ + pixel * pixel_bytes_);
      for (int vector = 0; vector < tile.vectors; ++vector) {
        e_.move(tile.at(pixel, vector), e_.ptr[results + vector * e_.vector_bytes()]);
      }
    }
  }

  const WinogradDstConf& conf_;
  Emitter e_;
  GridTransform transform_;
  int side_;
  int pixel_bytes_;
  int results_;
  int range_;
  Scoped<Gpr> row_;
  Scoped<Gpr> pixel_;
  Scoped<Gpr> channel_;
  Gpr stack_;
};

}  // namespace

Words WinogradDstConf::words() const {
  Words words{"parts", "m", "m_part", "m_tile", "m_row", "m_column"};
  TilingConf::add_words(words);
  epilogue.add_words(words);
  return words;
}

Code WinogradDstConf::generate() const { return WinogradDstGenerator(*this).generate(); }

}  // namespace pyonednn
