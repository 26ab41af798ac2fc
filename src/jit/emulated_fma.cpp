// The product of two f32 is exact in f64. The sum is not, and narrowing it rounds a second time.
// That misleads only if the first rounding lands halfway between two f32. So the quick path narrows
// at once, unless a lane lies on such a tie, or among f32's subnormals, whose ties are elsewhere.
// The careful path rounds the sum to odd, which keeps an inexact sum off every tie.
#include "jit/emulated_fma.hpp"

#include <algorithm>
#include <limits>

namespace pyonednn {
namespace {

using X = Xbyak::CodeGenerator;
using Vecs = std::vector<Vec>;

constexpr int vec_bytes = 16;
constexpr int vec_count = 16;
constexpr int return_address_bytes = 8;

// Of an f64's low and high 32 bits.
constexpr int32_t dropped_bits = 0x1fffffff;
constexpr int32_t tie = 0x10000000;
constexpr int32_t magnitude_bits = 0x7fffffff;
constexpr int32_t largest_subnormal = 0x380fffff;

class FmaEmulator {
 public:
  explicit FmaEmulator(Emitter& e) : e_(e) {}

  // A tile holds hundreds of FMAs on a few sets of registers, so each set gets one routine.
  void fma(const Vec& sum, const Vec& a, const Source& b) {
    if (b.isMEM()) {
      return borrowing(1, {sum, a}, [&](const Vecs& loaded) {
        e_.move(loaded[0], b);
        with_registers(sum, a, loaded[0]);
      });
    }
    with_registers(sum, a, Vec(b.getIdx()));
  }

 private:
  void with_registers(const Vec& sum, const Vec& a, const Vec& b) {
    std::string name = "fma";
    for (const Vec& operand : {sum, a, b}) name += " " + std::to_string(operand.getIdx());
    for (const Vec& free : free_vecs(emulated_fma_registers))
      name += " " + std::to_string(free.getIdx());
    e_.call_routine(name, [&] { quick_or_careful(sum, a, b); });
  }

  void quick_or_careful(const Vec& sum, const Vec& a, const Vec& b) {
    Xbyak::Label doubtful;
    borrowing(emulated_fma_registers, {sum, a, b}, [&](const Vecs& spare) {
      const auto [low, high, result, other] = std::tie(spare[0], spare[1], spare[2], spare[3]);
      if (e_.has(Feature::avx)) {
        sum_at_once(low, high, result, sum, a, b);
      } else {
        sum_in_halves(low, high, result, other, sum, a, b);
      }
      find_doubts(low, high);
      e_.jnz(doubtful, X::T_SHORT);
      e_.move(sum, result);
      e_.L(doubtful);
    });
    Xbyak::Label careful;
    e_.jnz(careful, X::T_SHORT);
    e_.ret();
    e_.L(careful);
    with_saved({sum, a, b}, [&] { e_.call_routine("careful fma", [&] { careful_sum(); }); });
  }

  // Both leave the four f64 sums in `low` and `high`, and their nearest f32 in `result`.
  void sum_at_once(const Vec& low, const Vec& high, const Vec& result, const Vec& sum, const Vec& a,
                   const Vec& b) {
    const Xbyak::Ymm total(low.getIdx());
    const Xbyak::Ymm operand(high.getIdx());
    e_.vcvtps2pd(total, a);
    e_.vcvtps2pd(operand, b);
    e_.vmulpd(total, total, operand);
    e_.vcvtps2pd(operand, sum);
    e_.vaddpd(total, total, operand);
    e_.vcvtpd2ps(result, total);
    e_.vextractf128(high, total, 1);
  }

  void sum_in_halves(const Vec& low, const Vec& high, const Vec& result, const Vec& operand,
                     const Vec& sum, const Vec& a, const Vec& b) {
    const auto half = [&](const Vec& total, const auto& widen) {
      widen(total, a);
      widen(operand, b);
      e_.mulpd(total, operand);
      widen(operand, sum);
      e_.addpd(total, operand);
    };
    half(low, [&](const Vec& d, const Vec& from) { e_.cvtps2pd(d, from); });
    half(high, [&](const Vec& d, const Vec& from) {
      e_.pshufd(d, from, 0xee);
      e_.cvtps2pd(d, d);
    });
    e_.cvtpd2ps(result, low);
    e_.cvtpd2ps(operand, high);
    e_.movlhps(result, operand);
  }

  // Clears the zero flag if any sum is a tie, or a subnormal of f32 other than zero. The doubtful
  // values of each half of an f64 are a range, which a bias moves to the top of s32.
  void find_doubts(const Vec& low, const Vec& high) {
    constexpr int32_t top = std::numeric_limits<int32_t>::max();
    for (const Vec& sums : {low, high}) {
      e_.and_bits(sums, sums, halves(dropped_bits, magnitude_bits));
      e_.add_s32(sums, sums, halves(top - tie, top - largest_subnormal));
    }
    e_.max_s32(low, low, high);
    update(&X::pcmpgtd, &X::vpcmpgtd, low, halves(top - 1, top - largest_subnormal));
    e_.has(Feature::avx) ? e_.vptest(low, low) : e_.ptest(low, low);
  }

  // One routine serves all registers: sum, a and b lie on the stack, and the result replaces sum.
  void careful_sum() {
    const Vecs spare{Vec(0), Vec(1), Vec(2), Vec(3)};
    const auto [product, addend, total, other] = std::tie(spare[0], spare[1], spare[2], spare[3]);
    with_saved(spare, [&] {
      for (const int half : {0, vec_bytes / 2}) {
        const Location sum = e_.rsp + spare.size() * vec_bytes + return_address_bytes + half;
        widen(product, sum + 1 * static_cast<size_t>(vec_bytes));
        widen(addend, sum + 2 * static_cast<size_t>(vec_bytes));
        update(&X::mulpd, &X::vmulpd, product, addend);
        widen(addend, sum);
        add_with_error(total, product, addend, other);
        round_to_odd(total, product, other, addend);
        e_.has(Feature::avx) ? e_.vcvtpd2ps(total, total) : e_.cvtpd2ps(total, total);
        e_.has(Feature::avx) ? e_.vmovlps(e_.ptr[sum], total) : e_.movlps(e_.ptr[sum], total);
      }
    });
  }

  // Knuth's TwoSum: total = x + y, and x becomes what that rounding lost. y is used up.
  void add_with_error(const Vec& total, const Vec& x, const Vec& y, const Vec& part) {
    e_.move(total, x);
    update(&X::addpd, &X::vaddpd, total, y);
    e_.move(part, total);
    update(&X::subpd, &X::vsubpd, part, x);  // y's part of the total
    update(&X::subpd, &X::vsubpd, y, part);
    update(&X::subpd, &X::vsubpd, part, total);  // minus x's part
    update(&X::addpd, &X::vaddpd, x, part);
    update(&X::addpd, &X::vaddpd, x, y);
  }

  // Truncates an inexact total, and sets its last bit. The error of inf or NaN is NaN, which fails
  // both comparisons.
  void round_to_odd(const Vec& total, const Vec& error, const Vec& too_small, const Vec& zero) {
    const Vec& too_large = error;
    update(&X::mulpd, &X::vmulpd, error, total);  // Only its sign counts. It cannot underflow.
    e_.zero(zero);
    e_.zero(too_small);
    update(&X::cmpltpd, &X::vcmpltpd, too_small, error);
    update(&X::cmpltpd, &X::vcmpltpd, too_large, zero);
    update(&X::paddq, &X::vpaddq, total, too_large);  // True is -1.
    e_.or_bits(too_small, too_small, too_large);
    e_.and_bits(too_small, too_small, halves(1, 0));
    e_.or_bits(total, total, too_small);
  }

  void widen(const Vec& d, const Location& pair) {
    e_.has(Feature::avx) ? e_.vcvtps2pd(d, e_.ptr[pair]) : e_.cvtps2pd(d, e_.ptr[pair]);
  }

  // d = d op b
  template <class Legacy, class First>
  void update(Legacy legacy, void (X::*modern)(const Vec&, const First&, const Source&),
              const Vec& d, const Source& b) {
    e_.has(Feature::avx) ? (e_.*modern)(d, d, b) : (e_.*legacy)(d, b);
  }

  // For each f64.
  Xbyak::Address halves(int32_t low, int32_t high) {
    const std::array values{low, high, low, high};
    return e_.constant(std::as_bytes(std::span(values)));
  }

  // Up to `most` of those that `borrowing` takes first.
  std::vector<Scoped<Vec>> free_vecs(int most) { return e_.vecs(std::min(most, e_.free_vecs())); }

  // Lends `count` registers that are none of the operands: free ones, and then spilled ones.
  void borrowing(int count, const Vecs& operands, const std::function<void(const Vecs&)>& body) {
    const auto free = free_vecs(count);
    Vecs lent(free.begin(), free.end());
    Vecs spilled;
    for (int index = 0; index < vec_count && std::ssize(lent) < count; ++index) {
      const auto is_this = [&](const Vec& taken) { return taken.getIdx() == index; };
      if (std::ranges::any_of(operands, is_this) || std::ranges::any_of(lent, is_this)) continue;
      lent.emplace_back(index);
      spilled.emplace_back(index);
    }
    with_saved(spilled, [&] { body(lent); });
  }

  // They lie on top of the stack meanwhile, in order. The flags pass through. The first is restored
  // last, in case it is there twice.
  void with_saved(const Vecs& saved, const std::function<void()>& body) {
    if (saved.empty()) return body();
    const size_t bytes = saved.size() * vec_bytes;
    e_.lea(e_.rsp, e_.ptr[e_.rsp - bytes]);
    for (size_t i = 0; i < saved.size(); ++i) e_.store(e_.rsp + i * vec_bytes, saved[i]);
    body();
    for (size_t i = saved.size(); i-- > 0;) e_.move(saved[i], e_.ptr[e_.rsp + i * vec_bytes]);
    e_.lea(e_.rsp, e_.ptr[e_.rsp + bytes]);
  }

  Emitter& e_;
};

}  // namespace

void emulate_fma(Emitter& e, const Vec& sum, const Vec& a, const Source& b) {
  FmaEmulator(e).fma(sum, a, b);
}

}  // namespace pyonednn
