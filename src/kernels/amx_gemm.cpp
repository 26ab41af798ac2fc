#include "kernels/amx_gemm.hpp"

#include <cstddef>

#include "jit/tiles.hpp"

namespace pyonednn {
namespace {

constexpr int pixel_bytes = 2 * tile_row_bytes;

// Pixels whose sums still wait for the epilogue.
struct Strip {
  int64_t pixels, row, pixel, sums;
};

// What a call keeps on the stack.
struct State {
  std::array<std::byte, size_t{2} * tile_rows * pixel_bytes> sums;
  Strip current, next;
  int64_t channel, channels;
  int64_t grid;  // which one the tiles are configured for
};

class AmxGemmGenerator {
 public:
  explicit AmxGemmGenerator(const AmxGemmConf& conf) : conf_(conf), e_(conf.isa, conf.words()) {
    require(conf.tile_terms > 0 && conf.terms % conf.tile_terms == 0, "terms fill whole tiles");
  }

  Code generate() {
    e_.with_stack(sizeof(State), [&](const Gpr& state) {
      state_ = state;
      e_.mov(current(offsetof(Strip, pixels)), 0);
      e_.mov(field(offsetof(State, grid)), -1);
      e_.subroutine(finish_slice_, [&] { finish_slice(); });
      const std::vector row_pieces = conf_.pairs_rows ? std::vector{2, 1} : std::vector{1};
      for_each_block(e_, conf_.tiling, row_pieces,
                     [&](const Position& position, int rows, int pixels, int channels) {
                       block(position, rows, pixels, channels);
                     });
      finish_rest();
    });
    release_tiles(e_);
    return e_.finish();
  }

 private:
  Xbyak::Address field(size_t offset) const { return e_.qword[state_ + offset]; }
  Xbyak::Address current(size_t offset) const { return field(offsetof(State, current) + offset); }
  Xbyak::Address next(size_t offset) const { return field(offsetof(State, next) + offset); }

  void block(const Position& position, int rows, int pixels, int channels) {
    const int first = conf_.pairs_rows || pixels <= tile_rows ? pixels : (pixels + 1) / 2;
    const TileGrid grid{{first, rows * pixels - first}, e_.vectors_for(channels), conf_.tile_terms};
    configure(grid);
    accumulate(position, grid);
    finish_rest();
    store_sums(e_, grid, state_);
    queue(position, grid, channels);
  }

  void configure(const TileGrid& grid) {
    Xbyak::Label configured;
    e_.cmp(field(offsetof(State, grid)), grids_);
    e_.je(configured);
    configure_tiles(e_, grid);
    e_.mov(field(offsetof(State, grid)), grids_++);
    e_.L(configured);
  }

  void accumulate(const Position& position, const TileGrid& grid) {
    const auto a = e_.load_argument("a");
    const auto b = e_.load_argument("b");
    advance(e_, a, position.row, "a_row");
    advance(e_, a, position.pixel, conf_.a_pixel);
    advance(e_, b, position.channel, conf_.b_vector / e_.lanes());
    zero_sums(e_, grid);
    for_each_tap(e_, conf_.tap_levels, {{"a", a}, {"b", b}}, [&] {
      e_.repeat(conf_.terms / conf_.tile_terms, [&] {
        const auto second = e_.gpr();
        conf_.pairs_rows ? e_.mov(second, e_.argument("a_row"))
                         : e_.mov(second, static_cast<int64_t>(grid.pixels[0]) * conf_.a_pixel);
        e_.add(second, a);
        multiply_tiles(
            e_, grid, conf_.a_type, conf_.a_pixel,
            [&](int strip) { return Location(strip == 0 ? a : second); },
            [&](int vector) { return b + vector * conf_.b_vector; });
        e_.add(a, 4 * conf_.tile_terms);
        e_.add(b, tile_row_bytes * conf_.tile_terms);
        Xbyak::Label idle;
        e_.cmp(current(offsetof(Strip, pixels)), 0);
        e_.je(idle);
        e_.call(finish_slice_);
        e_.L(idle);
      });
    });
  }

  void queue(const Position& position, const TileGrid& grid, int channels) {
    const auto value = e_.gpr();
    const auto set = [&](const Xbyak::Address& target, const Gpr& base, int offset) {
      e_.lea(value, e_.ptr[base + offset]);
      e_.mov(target, value);
    };
    for (const int strip : {0, 1}) {
      const auto of_strip = [&](size_t offset) { return strip ? next(offset) : current(offset); };
      e_.mov(of_strip(offsetof(Strip, pixels)), grid.pixels[strip]);
      set(of_strip(offsetof(Strip, row)), position.row, conf_.pairs_rows ? strip : 0);
      set(of_strip(offsetof(Strip, pixel)), position.pixel,
          conf_.pairs_rows ? 0 : strip * grid.pixels[0]);
      set(of_strip(offsetof(Strip, sums)), state_, strip * tile_rows * pixel_bytes);
    }
    e_.mov(field(offsetof(State, channel)), position.channel);
    e_.mov(field(offsetof(State, channels)), channels);
  }

  void finish_rest() {
    Xbyak::Label again;
    Xbyak::Label done;
    e_.L(again);
    e_.cmp(current(offsetof(Strip, pixels)), 0);
    e_.je(done);
    e_.call(finish_slice_);
    e_.jmp(again);
    e_.L(done);
  }

  // Finishes one slice of the current strip, or as much of one as a power of two covers.
  void finish_slice() {
    Xbyak::Label finished;
    for (const int channels : conf_.tiling.channel_pieces) {
      Xbyak::Label other_channels;
      e_.cmp(field(offsetof(State, channels)), channels);
      e_.jne(other_channels);
      for (int pixels = conf_.slice; pixels > 0; pixels /= 2) {
        Xbyak::Label fewer;
        e_.cmp(current(offsetof(Strip, pixels)), pixels);
        e_.jl(fewer);
        finish(pixels, channels);
        e_.jmp(finished);
        e_.L(fewer);
      }
      e_.L(other_channels);
    }
    e_.L(finished);
    take_next_strip_if_done();
  }

  Scoped<Gpr> load(const Xbyak::Address& source) {
    auto value = e_.gpr();
    e_.mov(value, source);
    return value;
  }

  void finish(int pixels, int channels) {
    const auto row = load(current(offsetof(Strip, row)));
    const auto pixel = load(current(offsetof(Strip, pixel)));
    const auto channel = load(field(offsetof(State, channel)));
    const DataType type = conf_.a_type == DataType::bf16 ? DataType::f32 : DataType::s32;
    Tile tile(e_, {row, pixel, channel}, pixels, channels, type);
    {
      const auto sums = load(current(offsetof(Strip, sums)));
      for (int p = 0; p < pixels; ++p) {
        for (int vector = 0; vector < tile.vectors; ++vector) {
          e_.move(tile.at(p, vector), e_.ptr[sums + p * pixel_bytes + vector * tile_row_bytes]);
        }
      }
    }
    finish_tile(e_, conf_.epilogue, tile);
    e_.add(current(offsetof(Strip, sums)), pixels * pixel_bytes);
    e_.add(current(offsetof(Strip, pixel)), pixels);
    e_.sub(current(offsetof(Strip, pixels)), pixels);
  }

  void take_next_strip_if_done() {
    Xbyak::Label busy;
    e_.cmp(current(offsetof(Strip, pixels)), 0);
    e_.jne(busy);
    for (size_t offset = 0; offset < sizeof(Strip); offset += sizeof(int64_t)) {
      e_.mov(current(offset), load(next(offset)));
    }
    e_.mov(next(offsetof(Strip, pixels)), 0);
    e_.L(busy);
  }

  const AmxGemmConf& conf_;
  Emitter e_;
  Gpr state_;
  Xbyak::Label finish_slice_;
  int grids_ = 0;
};

}  // namespace

Words AmxGemmConf::words() const {
  Words words{"a", "a_row", "b"};
  TilingConf::add_words(words);
  add_tap_words(words, tap_levels, {"a", "b"});
  epilogue.add_words(words);
  return words;
}

Code AmxGemmConf::generate() const { return AmxGemmGenerator(*this).generate(); }

}  // namespace pyonednn
