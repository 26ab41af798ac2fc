#include "epilogue/eltwise_injector.hpp"

#include "epilogue/softmax_exp.hpp"
#include "epilogue/transcendentals.hpp"

namespace pyonednn {
namespace {

constexpr uint32_t magnitude_bits = 0x7fffffff;

Scoped<Vec> held(Emitter& e, float value) {
  auto holder = e.vec();
  e.move(holder, e.splat(value));
  return holder;
}

void relu(Emitter& e, const Tile& tile) {
  const auto zero = e.vec();
  e.zero(zero);
  for (const Vec& v : tile.values) e.max_f32(v, zero, v);
}

void leaky_relu(Emitter& e, const Tile& tile, float slope) {
  const auto sloped = e.vec();
  for (const Vec& v : tile.values) {
    e.mul_f32(sloped, v, e.splat(slope));
    if (0 < slope && slope <= 1) {
      e.max_f32(v, v, sloped);  // The same bits as the selection, for less.
    } else {
      e.select(v, v, Compare::lt, e.splat(0), sloped, v);
    }
  }
}

void linear(Emitter& e, const Vec& d, const Vec& v, const EltwiseStep& step) {
  e.mul_f32(d, v, e.splat(step.alpha));
  e.add_f32(d, d, e.splat(step.beta));
}

// The bounds are in registers because only a second operand's NaN survives.
class Clip {
 public:
  Clip(Emitter& e, float low, float high) : e_(e), low_(held(e, low)), high_(held(e, high)) {}

  void operator()(const Vec& v) const {
    e_.max_f32(v, low_, v);
    e_.min_f32(v, high_, v);
  }

 private:
  Emitter& e_;
  Scoped<Vec> low_;
  Scoped<Vec> high_;
};

void hardswish(Emitter& e, const Tile& tile, const EltwiseStep& step) {
  const Clip clip(e, 0, 1);
  const auto gate = e.vec();
  for (const Vec& v : tile.values) {
    linear(e, gate, v, step);
    clip(gate);
    e.mul_f32(v, v, gate);
  }
}

// The same bits as the formula for pow, without its trip through the stack.
void reciprocal(Emitter& e, const Tile& tile, float numerator) {
  const auto above = held(e, numerator);
  for (const Vec& v : tile.values) e.div_f32(v, above, v);
}

}  // namespace

void inject(Emitter& e, const EltwiseStep& step, Tile& tile) {
  const auto each = [&](const auto& apply) {
    for (const Vec& v : tile.values) apply(v);
  };
  const auto approximate = [&](auto function, auto... parameters) {
    evaluate(e, [&](const Term& x) { return function(x, parameters...); }, tile.values);
  };
  switch (step.algorithm) {
    case EltwiseAlgorithm::relu:
      return step.alpha == 0 ? relu(e, tile) : leaky_relu(e, tile, step.alpha);
    case EltwiseAlgorithm::linear:
      return each([&](const Vec& v) { linear(e, v, v, step); });
    case EltwiseAlgorithm::clip:
    case EltwiseAlgorithm::clip_v2:
      return each(Clip(e, step.alpha, step.beta));
    case EltwiseAlgorithm::abs:
      return each([&](const Vec& v) { e.and_bits(v, v, e.splat_bits(magnitude_bits)); });
    case EltwiseAlgorithm::square:
      return each([&](const Vec& v) { e.mul_f32(v, v, v); });
    case EltwiseAlgorithm::sqrt:
      return each([&](const Vec& v) { e.sqrt_f32(v, v); });
    case EltwiseAlgorithm::round:
      return each([&](const Vec& v) { e.round_f32(v, v, Rounding::nearest); });
    case EltwiseAlgorithm::hardsigmoid:
      each([&](const Vec& v) { linear(e, v, v, step); });
      return each(Clip(e, 0, 1));
    case EltwiseAlgorithm::hardswish:
      return hardswish(e, tile, step);
    case EltwiseAlgorithm::elu:
      return approximate(transcendentals::elu, step.alpha);
    case EltwiseAlgorithm::tanh:
      return approximate(transcendentals::tanh);
    case EltwiseAlgorithm::exp:
      return approximate(transcendentals::exp);
    case EltwiseAlgorithm::log:
      return approximate(transcendentals::log);
    case EltwiseAlgorithm::logistic:
      return approximate(transcendentals::logistic);
    case EltwiseAlgorithm::pow:
      if (step.beta == -1) return reciprocal(e, tile, step.alpha);
      return approximate(transcendentals::pow, step.alpha, step.beta);
    case EltwiseAlgorithm::swish:
      return approximate(transcendentals::swish, step.alpha);
    case EltwiseAlgorithm::soft_relu:
      return approximate(transcendentals::soft_relu, step.alpha);
    case EltwiseAlgorithm::mish:
      return approximate(transcendentals::mish);
    case EltwiseAlgorithm::gelu_erf:
      return approximate(transcendentals::gelu_erf);
    case EltwiseAlgorithm::gelu_tanh:
      return approximate(transcendentals::gelu_tanh);
    case EltwiseAlgorithm::erf:
      return approximate(transcendentals::erf);
    case EltwiseAlgorithm::sin:
      return approximate(transcendentals::sin);
    case EltwiseAlgorithm::cos:
      return approximate(transcendentals::cos);
    case EltwiseAlgorithm::atan:
      return approximate(transcendentals::atan);
    case EltwiseAlgorithm::softmax_exp:
      return softmax_exp(e, tile.values);
  }
}

}  // namespace pyonednn
