#include "kernels/gemm.hpp"

#include "kernels/stagger.hpp"

namespace pyonednn {
namespace {

// A tap this short is unrolled whole.
constexpr int longest_unrolled_tap = 12;

class GemmGenerator {
 public:
  explicit GemmGenerator(const GemmConf& conf) : conf_(conf), e_(conf.isa, conf.words()) {
    require(conf.steps > 0, "a tap has at least one step");
    require(conf.b_vector % e_.lanes() == 0, "B's vectors are a whole number of lanes apart");
  }

  Code generate() {
    if (conf_.prefetches) ahead_.emplace(e_.gpr());
    for_each_tile(e_, conf_.tiling, [&](const Position& position, int pixels, int channels) {
      Tile tile(e_, position, pixels, channels, accumulator_of(conf_.dot));
      accumulate(tile);
      finish_tile(e_, conf_.epilogue, tile);
    });
    return e_.finish();
  }

 private:
  void accumulate(const Tile& tile) {
    const auto a = e_.load_argument("a");
    const auto b = e_.load_argument("b");
    advance(e_, a, tile.position.row, "a_row");
    advance(e_, a, tile.position.pixel, conf_.a_pixel);
    advance(e_, b, tile.position.channel, conf_.b_vector / e_.lanes());
    if (ahead_) aim_prefetch(tile.position, b);
    // Where a product takes an addition of its own, the first of a single tap needs none.
    from_zero_ = conf_.tap_levels == 0 && e_.dot_temporaries(conf_.dot) > 0;
    if (!from_zero_) {
      for (const Vec& sum : tile.values) e_.zero(sum);
    }
    const auto all_taps = [&] {
      for_each_tap(e_, conf_.tap_levels, {{"a", a}, {"b", b}}, [&] { tap(tile, a, b); });
    };
    const int needed = 1 + tile.vectors + e_.dot_temporaries(conf_.dot);
    e_.free_vecs() > needed ? e_.holding_dot_constant(conf_.dot, all_taps) : all_taps();
  }

  // The first tile of each run of channels points at the next run's B.
  void aim_prefetch(const Position& position, const Gpr& b) {
    const auto next = e_.load_argument("prefetch");
    const auto progress = e_.gpr();
    e_.add(next, b);
    e_.mov(progress, position.row);
    e_.or_(progress, position.pixel);
    e_.cmovz(*ahead_, next);
  }

  void tap(const Tile& tile, const Gpr& a, const Gpr& b) {
    if (conf_.dot == Dot::safe_u8s8) return staggered_tap(tile, a, b);
    all_steps(a, conf_.a_step, b,
              [&](int i) { step(tile, a + i * conf_.a_step, b + i * conf_.b_step); });
  }

  // Each step has its offset in A in a list, and the weights may have added some steps.
  void staggered_tap(const Tile& tile, const Gpr& a, const Gpr& b) {
    require(tile.vectors <= staggered_panels, "a tile's panels share their offsets");
    const StaggeredRun layout{conf_.steps, conf_.b_step};
    constexpr int entry = sizeof(StaggeredRun::Offset);
    const auto list = e_.gpr();
    const auto added = e_.gpr();
    e_.lea(list, e_.ptr[b + layout.list_offset()]);
    e_.mov(added.cvt32(), e_.dword[b + layout.added_offset()]);
    const auto listed_step = [&](int i) {
      const auto offset = e_.gpr();
      e_.movzx(offset.cvt32(), e_.word[list + i * entry]);
      step(tile, a + offset, b + i * conf_.b_step);
    };
    const int next = all_steps(list, entry, b, listed_step);
    e_.repeat(added, [&] {
      listed_step(next);
      e_.add(list, entry);
      e_.add(b, conf_.b_step);
    });
  }

  // `emit(i)` makes the step that lies i beyond `b` and `cursor`, both of which the loop moves.
  // Returns the i of a step that would follow the last.
  int all_steps(const Gpr& cursor, int cursor_step, const Gpr& b,
                const std::function<void(int)>& emit) {
    const auto steps = [&](int first, int count) {
      for (int i = 0; i < count; ++i) {
        if (ahead_ && i % gemm_unroll == 0) {
          e_.prefetcht1(e_.ptr[*ahead_]);
          e_.add(*ahead_, e_.argument("prefetch_step"));
        }
        emit(first + i);
      }
    };
    // The odd steps come first, so that the very first is outside the loop.
    const int peeled = from_zero_ ? 1 : 0;
    const int looped =
        conf_.steps > longest_unrolled_tap ? (conf_.steps - peeled) / gemm_unroll : 0;
    const int odd = conf_.steps - looped * gemm_unroll;
    steps(0, odd);
    e_.repeat(looped, [&] {
      steps(odd, gemm_unroll);
      e_.add(cursor, gemm_unroll * cursor_step);
      e_.add(b, gemm_unroll * conf_.b_step);
    });
    return odd;
  }

  void step(const Tile& tile, const Location& a, const Location& b) {
    const auto lane = e_.vec();
    const int spare = e_.free_vecs() - e_.dot_temporaries(conf_.dot);
    const auto held = e_.vecs(std::min(tile.vectors, spare));
    const auto b_vector = [&](size_t vector) { return e_.ptr[b + vector * conf_.b_vector]; };
    const auto multiply = [&](const Vec& sum, const Source& weights) {
      from_zero_ ? e_.first_dot(conf_.dot, sum, lane, weights)
                 : e_.dot(conf_.dot, sum, lane, weights);
    };
    for (size_t vector = 0; vector < held.size(); ++vector) e_.move(held[vector], b_vector(vector));
    for (int pixel = 0; pixel < tile.pixels; ++pixel) {
      e_.broadcast(lane, a + pixel * conf_.a_pixel, 4);
      if (tile.vectors == 2 && held.size() == 2 && !from_zero_) {
        e_.two_dots(conf_.dot, tile.at(pixel, 0), tile.at(pixel, 1), lane, held[0], held[1]);
        continue;
      }
      for (int vector = 0; vector < tile.vectors; ++vector) {
        const Vec& sum = tile.at(pixel, vector);
        std::cmp_less(vector, held.size()) ? multiply(sum, held[vector])
                                           : multiply(sum, b_vector(vector));
      }
    }
    from_zero_ = false;
  }

  const GemmConf& conf_;
  Emitter e_;
  std::optional<Scoped<Gpr>> ahead_;
  bool from_zero_ = false;  // whether the next step to be emitted starts the sums
};

}  // namespace

Words GemmConf::words() const {
  Words words{"a", "a_row", "b", "prefetch", "prefetch_step"};
  TilingConf::add_words(words);
  add_tap_words(words, tap_levels, {"a", "b"});
  epilogue.add_words(words);
  return words;
}

Code GemmConf::generate() const { return GemmGenerator(*this).generate(); }

}  // namespace pyonednn
