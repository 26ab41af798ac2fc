#include "epilogue/softmax_exp.hpp"

#include <algorithm>
#include <array>
#include <numbers>

namespace pyonednn {
namespace {

constexpr int fraction_bits = 23;
constexpr float lowest_binade = -126;
// Adding it rounds to an integer n, and leaves in the lowest bits the exponent field of 2^(n - 1),
// which for the lowest binade is that of 0.
constexpr float rounder = 0x1.8p23F - lowest_binade;
// A minimax fit to 2^f on [-1/2, 1/2], from the highest power down. It is off by 9.2e-8.
constexpr std::array coefficients{0.00132647273F, 0.00967151299F, 0.0555073358F,
                                  0.240222424F,   0.693147004F,   1.0F};
// One holds a constant, and SSE may need one for a copy.
constexpr int other_registers = 2;

// Each operation is applied to all the values in turn, so that their latencies overlap and they
// share the load of its constant. The powers of two wait on the stack.
void exponentiate(Emitter& e, Vecs values, const Location& powers) {
  const auto others = e.vecs(static_cast<int>(values.size()));
  const auto k = e.vec();
  const auto each = [&](const std::function<void(const Vec& v, const Vec& w)>& apply) {
    for (size_t i = 0; i < values.size(); ++i) apply(values[i], others[i]);
  };
  const auto each_with = [&](float constant, const auto& apply) {
    e.move(k, e.splat(constant));
    each(apply);
  };
  each_with(std::numbers::log2e_v<float>, [&](const Vec& x, const Vec&) { e.mul_f32(x, x, k); });
  each_with(lowest_binade, [&](const Vec& t, const Vec&) { e.max_f32(t, k, t); });
  each_with(rounder, [&](const Vec& t, const Vec& rounded) { e.add_f32(rounded, t, k); });
  for (size_t i = 0; i < values.size(); ++i) {
    const auto power = e.vec();
    e.shift_left(power, others[i], fraction_bits);
    e.store(powers + i * e.vector_bytes(), power);
    e.sub_f32(others[i], others[i], k);
  }
  each([&](const Vec& t, const Vec& n) { e.sub_f32(t, t, n); });

  // The polynomial is doubled, to make up for the halved power.
  each_with(2 * coefficients[0], [&](const Vec& f, const Vec& sum) { e.mul_f32(sum, f, k); });
  for (size_t power = 1; power + 1 < coefficients.size(); ++power) {
    each_with(2 * coefficients[power], [&](const Vec&, const Vec& sum) { e.add_f32(sum, sum, k); });
    each([&](const Vec& f, const Vec& sum) { e.mul_f32(sum, sum, f); });
  }
  each_with(2 * coefficients.back(), [&](const Vec& v, const Vec& sum) { e.add_f32(v, sum, k); });
  for (size_t i = 0; i < values.size(); ++i) {
    e.mul_f32(values[i], values[i], e.ptr[powers + i * e.vector_bytes()]);
  }
}

}  // namespace

void softmax_exp(Emitter& e, Vecs values) {
  const size_t most = e.free_vecs() - other_registers;
  const size_t passes = (values.size() + most - 1) / most;
  const size_t together = (values.size() + passes - 1) / passes;
  e.with_stack(static_cast<int>(values.size()) * e.vector_bytes(), [&](const Gpr& powers) {
    for (size_t first = 0; first < values.size(); first += together) {
      exponentiate(e, values.subspan(first, std::min(together, values.size() - first)),
                   powers + first * e.vector_bytes());
    }
  });
}

}  // namespace pyonednn
