#include "epilogue/transcendentals.hpp"

#include <cmath>
#include <limits>
#include <numbers>

#include "epilogue/vector_math.hpp"

namespace pyonednn::transcendentals {
namespace {

using namespace vector_math;
using std::numbers::log2e;
using std::numbers::pi;

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();
constexpr int most_multiplications = 4;
constexpr double widest_angle = 0x1p22;

Condition is_finite_and_positive(const Term& x) { return x + x > x; }
Condition is_finite_and_negative(const Term& x) { return x + x < x; }

// 1 / (1 + 2^t). It comes to exactly 0 and 1 at the ends.
Term falling_logistic(const Term& t) {
  const Exponential e = power_of_two(clamp(t, -64, 128));
  const Term denominator = e.denominator();
  return denominator / (denominator + e.numerator());
}

// alpha * x^beta for a small whole beta. Starting from alpha, no step overflows unless the last
// does.
Term repeated_product(const Term& x, float alpha, int beta) {
  Term product = alpha;
  for (int i = 0; i < std::abs(beta); ++i) product = beta > 0 ? product * x : product / x;
  return product;
}

// alpha * x^beta for x without a sign. The exponential magnifies the rounding of its argument up to
// 190 times, which is why that is wide.
Term unsigned_power(const Term& x, float alpha, float beta) {
  if (beta == 0.5F) return alpha * square_root(x);
  if (beta == -0.5F) return alpha / square_root(x);
  const Term power = power_of_e(wide_product(wide_logarithm(x), beta)).times(alpha);
  return select(is_finite_and_positive(x), power, beta > 0 ? alpha * x : alpha / x);
}

// sin(a + shift * pi), for `a` without a sign and a shift of 0 or 1/2. The nearest multiple of pi
// is taken away by products of 12 digits, which are exact, and the rest goes into Taylor's series.
Term shifted_sine(const Term& a, double shift) {
  constexpr double rounder = 0x1.8p23;  // Adding it leaves an integer's parity in the lowest bit.
  constexpr double pi_head = 0x1.922p1;
  constexpr double pi_middle = -0x1.2aep-17;
  const Term rounded = (shift == 0 ? a * (1 / pi) : a * (1 / pi) + shift) + rounder;
  const Term n = shift == 0 ? rounded - rounder : rounded - rounder - shift;
  const Term head = head_of(n);
  const Term tail = n - head;
  const Term r = a - head * pi_head - tail * pi_head - head * pi_middle - tail * pi_middle -
                 n * (pi - pi_head - pi_middle);
  const Term square = r * r;
  const Term rest = polynomial(
      square, {-1.0 / 6, 1.0 / 120, -1.0 / 5040, 1.0 / 362880, -1.0 / 39916800, 1.0 / 6227020800});
  const Term sine = clamp(r + r * square * rest, -1, 1) ^ (rounded << 31);
  return select(a > widest_angle, not_a_number, sine);
}

}  // namespace

Term exp(const Term& x) { return power_of_e(clamp(x, -128, 128)).value(); }

Term log(const Term& x) {
  const Term nan_if_negative = x | (x >> 31);
  const Term special = select(equal(x, 0), -infinity, nan_if_negative);
  return select(is_finite_and_positive(x), logarithm(x), special);
}

Term pow(const Term& x, float alpha, float beta) {
  const bool is_whole = beta == std::trunc(beta);
  if (is_whole && std::abs(beta) <= most_multiplications) {
    return repeated_product(x, alpha, static_cast<int>(beta));
  }
  const Term power = unsigned_power(magnitude_of(x), alpha, beta);
  if (!is_whole) return select(is_finite_and_negative(x), not_a_number, power);
  return std::fmod(beta, 2) == 0 ? power : power ^ sign_of(x);
}

// (e^2x - 1) / (e^2x + 1), written so that it cannot round to more than 1.
Term tanh(const Term& x) {
  const Exponential e = power_of_two(min(32, magnitude_of(x) * (2 * log2e)));
  const Term excess = e.excess();
  return (excess / (excess + e.denominator() * 2)) | sign_of(x);
}

Term logistic(const Term& x) { return falling_logistic(x * -log2e); }

Term elu(const Term& x, float alpha) {
  const Exponential e = power_of_e(clamp(x, -32, 0));
  const Term exp_minus_one = (e.excess() / e.denominator()) | sign_of(x);
  return select(x > 0, x, exp_minus_one * alpha);
}

Term swish(const Term& x, float alpha) {
  if (alpha == 0 || std::abs(alpha) >= 0.5F) {
    const double rate = alpha * -log2e;
    const bool fits = std::abs(rate) <= std::numeric_limits<float>::max();
    return x * falling_logistic(fits ? x * rate : x * alpha * -log2e);
  }
  // A small alpha makes the tail large enough to matter: it needs a wide exponent, and the root of
  // e^-|alpha * x|, which does not underflow.
  const Term root = power_of_e(wide_product(magnitude_of(x) * -0.5, std::abs(alpha))).value();
  return select(alpha > 0 ? x < 0 : x > 0, x * root * root, x) / (1 + root * root);
}

// ln(1 + e^t) = max(t, 0) + ln(1 + e^-|t|)
Term soft_relu(const Term& x, float alpha) {
  const Term ramp = alpha > 0 ? max(0, x) : min(-0.0, x);
  if (alpha == 1) return ramp + logarithm_of_one_plus(exp(x | -0.0));
  const Term decay = power_of_e(wide_product(magnitude_of(x), -std::abs(alpha))).value();
  return ramp + logarithm_of_one_plus(decay) / alpha;
}

// tanh(ln(1 + e^x)) = w / (w + 2) with w = e^x * (e^x + 2). Both are taken times q^2, for e^x = p /
// q.
Term mish(const Term& x) {
  const Exponential e = power_of_two(clamp(x * log2e, -127, 32));
  const Term p = e.numerator();
  const Term q = e.denominator();
  const Term twice_q = q + q;
  const Term w = p * (p + twice_q);
  return x * (w / (w + twice_q * q));
}

// The normal distribution's tail, erfc(a / sqrt(2)) / 2, is e^(-a^2 / 2) times a smooth factor. The
// fraction is a minimax fit to that on [0, 14], with a relative error of 1.1e-7 * max(1, a^2 / 4).
Term gelu_erf(const Term& x) {
  const Term a = min(magnitude_of(x), 14);
  const Term above = polynomial(a, {0.5, 0.344199359, 0.109412603, 0.014675728});
  const Term below = polynomial(a, {1, 1.48627937, 0.90474838, 0.273887187, 0.0367975682});
  const Exponential e = power_of_two(max(a * a * (-log2e / 2), -127));
  const Term tail = e.numerator() * above / (e.denominator() * below);
  return x * select(x < 0, tail, 1 - tail);
}

// (1 + tanh(u)) / 2 = logistic(2u), which does not cancel in the tail.
Term gelu_tanh(const Term& x) {
  const double rate = -log2e * std::sqrt(8 / pi);
  return x * falling_logistic(x * polynomial(x * x, {rate, rate * 0.044715}));
}

// The polynomial is a minimax fit to atanh(erf(a)) / a on [0, 4], past which the result is 1.
Term erf(const Term& x) {
  const Term a = min(4, magnitude_of(x));
  const Term slope = polynomial(a * a, {1.12837927, 0.102769056, -1.91830619e-4, -6.19784804e-4,
                                        8.76373774e-5, -5.66848315e-6, 1.41852623e-7});
  return tanh(a * slope) | sign_of(x);
}

Term sin(const Term& x) { return shifted_sine(magnitude_of(x), 0) ^ sign_of(x); }

// The sine's series misses 1 by a rounding, so near 0 the cosine's own takes over.
Term cos(const Term& x) {
  const Term a = magnitude_of(x);
  const Term far = shifted_sine(a, 0.5);
  return select(a < 0x1p-6, 1 - a * a * 0.5, far);
}

// The angle is measured from the nearest of 0, pi / 4 and pi / 2, by Gregory's series.
Term atan(const Term& x) {
  const Term a = magnitude_of(x);
  const Condition is_flat = a < std::numbers::sqrt2 - 1;
  const Condition is_steep = a > std::numbers::sqrt2 + 1;
  const Term t = select(is_flat, a, select(is_steep, -1, a - 1)) /
                 select(is_flat, 1, select(is_steep, a, a + 1));
  const Term square = t * t;
  const Term rest =
      polynomial(square, {-1.0 / 3, 1.0 / 5, -1.0 / 7, 1.0 / 9, -1.0 / 11, 1.0 / 13, -1.0 / 15});
  const Term start = select(is_flat, 0, select(is_steep, pi / 2, pi / 4));
  return (start + (t + t * square * rest)) | sign_of(x);
}

}  // namespace pyonednn::transcendentals
