#include "kernels/gemm.hpp"

#include <array>

#include "kernels/stagger.hpp"

namespace pyonednn {
namespace {

constexpr int cache_line = 64;
constexpr int entry = sizeof(StaggeredSegment::Offset);

class GemmGenerator {
 public:
  explicit GemmGenerator(const GemmConf& conf) : conf_(conf), e_(conf.isa, conf.words()) {
    require(conf.terms > 0 || conf.dot != Dot::safe_u8s8, "a staggered tap has a known length");
    require(conf.b_vector % e_.lanes() == 0, "B's vectors are a whole number of lanes apart");
  }

  Code generate() {
    if (conf_.prefetches > 0) ahead_.emplace(e_.gpr());
    for_each_tile(e_, conf_.tiling, [&](const Position& position, int pixels, int channels) {
      Tile tile(e_, position, pixels, channels, accumulator_of(conf_.dot));
      require(conf_.dot != Dot::safe_u8s8 || tile.vectors <= staggered_panels,
              "a tile's panels share their offsets");
      start_sums(tile);
      accumulate(tile);
      for (const Vec& sum : tile.values) e_.end_dots(conf_.dot, sum);
      finish_tile(e_, conf_.epilogue, tile);
    });
    return e_.finish();
  }

 private:
  StaggeredSegment segment() const { return {conf_.terms, conf_.b_term}; }
  bool has_couples() const { return conf_.dot == Dot::safe_u8s8 && segment().has_couples(); }

  void start_sums(Tile& tile) {
    // Where a product takes an addition of its own, the first of a single tap needs none.
    from_zero_ = !conf_.start && conf_.tap_levels == 0 && conf_.terms > 0 && !has_couples() &&
                 e_.dot_temporaries(conf_.dot) > 0 && count_offsets(conf_.epilogue) == 0;
    if (conf_.start) {
      Cursor sums(e_, *conf_.start, tile.position);
      for (int pixel = 0; pixel < tile.pixels; ++pixel) {
        for (int vector = 0; vector < tile.vectors; ++vector)
          sums.load(tile.at(pixel, vector), pixel, vector * tile.lanes, tile.channels_in(vector));
      }
    } else if (!from_zero_) {
      start_tile(e_, conf_.epilogue, tile);
    }
  }

  void accumulate(const Tile& tile) {
    const auto a = e_.load_argument("a");
    const auto b = e_.load_argument("b");
    advance(e_, a, tile.position.row, "a_row");
    advance(e_, a, tile.position.pixel, conf_.a_pixel);
    advance(e_, b, tile.position.channel, conf_.b_vector / e_.lanes());
    if (ahead_) aim_prefetch(tile.position, b);
    const auto all_taps = [&] {
      for_each_tap(e_, conf_.tap_levels, {{"a", a}, {"b", b}}, [&] { tap(tile, a, b); });
    };
    const int needed = 1 + tile.vectors + e_.dot_temporaries(conf_.dot);
    e_.free_vecs() > needed ? e_.holding_dot_constant(conf_.dot, all_taps) : all_taps();
  }

  // The first tile of each piece of channels points at the next piece's B.
  void aim_prefetch(const Position& position, const Gpr& b) {
    const auto next = e_.load_argument("prefetch");
    const auto progress = e_.gpr();
    e_.add(next, b);
    e_.mov(progress, position.row);
    e_.or_(progress, position.pixel);
    e_.cmovz(*ahead_, next);
  }

  void tap(const Tile& tile, const Gpr& a, const Gpr& b) {
    if (has_couples()) return coupled_tap(tile, a, b);
    if (conf_.dot == Dot::safe_u8s8) return staggered_tap(tile, a, b);
    all_terms(a, conf_.a_term, b,
              [&](int i) { term(tile, a + i * conf_.a_term, b + i * conf_.b_term); });
  }

  // Each term has its offset in A in a list, and the weights may have added some terms.
  void staggered_tap(const Tile& tile, const Gpr& a, const Gpr& b) {
    const StaggeredSegment layout = segment();
    const auto list = e_.gpr();
    const auto added = e_.gpr();
    e_.lea(list, e_.ptr[b + layout.list_offset()]);
    e_.mov(added.cvt32(), e_.dword[b + layout.added_offset()]);
    const auto listed_term = [&](int i) {
      term(tile, a + listed_offset(list, i), b + i * conf_.b_term);
    };
    const int next = all_terms(list, entry, b, listed_term);
    e_.repeat(added, [&] {
      listed_term(next);
      e_.add(list, entry);
      e_.add(b, conf_.b_term);
    });
  }

  void coupled_tap(const Tile& tile, const Gpr& a, const Gpr& b) {
    const StaggeredSegment layout = segment();
    const auto list = e_.gpr();
    const auto left = e_.gpr();
    // Makes `left` turns, each of so many terms.
    const auto loop = [&](int terms, const std::function<void()>& body) {
      Xbyak::Label again;
      Xbyak::Label done;
      e_.test(left, left);
      e_.jle(done);
      e_.L(again);
      fetch_ahead();
      body();
      e_.add(list, terms * entry);
      e_.add(b, terms * conf_.b_term);
      e_.dec(left);
      e_.jnz(again);
      e_.L(done);
    };
    e_.lea(list, e_.ptr[b + layout.list_offset()]);
    e_.mov(left.cvt32(), e_.dword[b + layout.added_offset()]);
    e_.add(left, conf_.terms);
    e_.push(left);
    e_.mov(left.cvt32(), e_.dword[b + layout.couples_offset()]);
    for (int half = 0; half < 2; ++half) e_.sub(e_.qword[e_.rsp], left);
    loop(2, [&] { couple(tile, {a + listed_offset(list, 0), a + listed_offset(list, 1)}, b); });
    e_.pop(left);
    loop(1, [&] { term(tile, a + listed_offset(list, 0), b); });
  }

  Scoped<Gpr> listed_offset(const Gpr& list, int i) {
    auto offset = e_.gpr();
    e_.movzx(offset.cvt32(), e_.word[list + i * entry]);
    return offset;
  }

  void fetch_ahead() {
    if (!ahead_) return;
    for (int line = 0; line < conf_.prefetches; ++line) {
      e_.prefetcht1(e_.ptr[*ahead_ + line * cache_line]);
    }
    e_.add(*ahead_, e_.argument("prefetch_stride"));
  }

  // `emit(i)` makes the term that lies i beyond `b` and `cursor`, both of which the loop moves.
  // Returns the i of a term that would follow the last.
  int all_terms(const Gpr& cursor, int cursor_term, const Gpr& b,
                const std::function<void(int)>& emit) {
    const auto terms = [&](int first, int count) {
      for (int i = 0; i < count; ++i) {
        if (i % gemm_unroll == 0) fetch_ahead();
        emit(first + i);
      }
    };
    const auto turn = [&](int first, int count) {
      terms(first, count);
      e_.add(cursor, count * cursor_term);
      e_.add(b, count * conf_.b_term);
    };
    if (conf_.terms == 0) {
      e_.repeat(e_.argument("odd_terms"), [&] { turn(0, 1); });
      e_.repeat(e_.argument("term_groups"), [&] { turn(0, gemm_unroll); });
      return 0;
    }
    // The odd terms come first, so that the very first is outside the loop.
    const int peeled = from_zero_ ? 1 : 0;
    const int looped =
        conf_.terms > longest_unrolled_segment ? (conf_.terms - peeled) / gemm_unroll : 0;
    const int odd = conf_.terms - looped * gemm_unroll;
    terms(0, odd);
    e_.repeat(looped, [&] { turn(odd, gemm_unroll); });
    return odd;
  }

  void term(const Tile& tile, const Location& a, const Location& b) {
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

  // A tile's vectors go through each stage together, as in `two_dots`. The products of the last one
  // overwrite the lane of A.
  void couple(const Tile& tile, const std::array<Location, 2>& a, const Location& b) {
    const std::array products{e_.vecs(tile.vectors), e_.vecs(tile.vectors)};
    const int spare = e_.free_vecs() - (e_.has(Feature::avx) ? 0 : 1);
    const auto held = e_.vecs(std::clamp(spare, 0, 2 * tile.vectors));
    const auto weights = [&](size_t i) {
      return e_.ptr[b + i % tile.vectors * conf_.b_vector + i / tile.vectors * conf_.b_term];
    };
    for (size_t i = 0; i < held.size(); ++i) e_.move(held[i], weights(i));
    const auto& [sums, addends] = products;
    for (int pixel = 0; pixel < tile.pixels; ++pixel) {
      for (size_t half = 0, i = 0; half < 2; ++half) {
        const Vec& lane = products.at(half).back();
        e_.broadcast(lane, a.at(half) + pixel * conf_.a_pixel, 4);
        for (const Vec& d : products.at(half)) {
          i < held.size() ? e_.byte_products(d, lane, held[i])
                          : e_.byte_products(d, lane, weights(i));
          ++i;
        }
      }
      for (int i = 0; i < tile.vectors; ++i) e_.add_s16(sums[i], sums[i], addends[i]);
      for (const Vec& sum : sums) e_.widen(conf_.dot, sum);
      for (int i = 0; i < tile.vectors; ++i) {
        e_.add_s32(tile.at(pixel, i), tile.at(pixel, i), sums[i]);
      }
    }
  }

  const GemmConf& conf_;
  Emitter e_;
  std::optional<Scoped<Gpr>> ahead_;
  bool from_zero_ = false;  // whether the next term to be emitted starts the sums
};

}  // namespace

Words GemmConf::words() const {
  Words words{"a", "a_row", "b", "prefetch", "prefetch_stride"};
  if (terms == 0) words.insert(words.end(), {"term_groups", "odd_terms"});
  TilingConf::add_words(words);
  add_tap_words(words, tap_levels, {"a", "b"});
  if (start) start->add_words(words);
  epilogue.add_words(words);
  return words;
}

Code GemmConf::generate() const { return GemmGenerator(*this).generate(); }

}  // namespace pyonednn
