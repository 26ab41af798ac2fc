#include "epilogue/vector_math.hpp"

#include <cmath>
#include <limits>
#include <numbers>

namespace pyonednn::vector_math {
namespace {

using std::numbers::ln2;
using std::numbers::log2e;

constexpr uint32_t sign_bit = 0x80000000;
constexpr int fraction_bits = 23;
constexpr int head_digits = 12;  // Half of f32's, so the product of two heads is exact.
// Adding it rounds to an integer n, and leaves the exponent field of 2^n in the lowest bits.
constexpr double rounder = 0x1.8p23 + 127;
constexpr double ln2_head = 0x1.62ep-1;
constexpr double ln2_tail = ln2 - ln2_head;

double head_of_constant(double value) {
  int exponent = 0;
  const double digits = std::ldexp(std::frexp(value, &exponent), head_digits);
  return std::ldexp(std::trunc(digits), exponent - head_digits);
}

Term two_to_the(const Term& n) { return (n + rounder) << fraction_bits; }

// x * 2^n, for x near 1. Only the second step can overflow or round to a subnormal.
Term scaled(const Term& x, const Term& n) {
  const Term first = clamp(n, -100, 100);
  return x * two_to_the(first) * two_to_the(clamp(n - first, -100, 100));
}

// Splits an exponent into n * ln 2 and the rest, which is `remainder(n) * unit`. Pade's [3/3]
// approximant, e^r = (120 + 60r + 12r^2 + r^3) / (120 - 60r + 12r^2 - r^3), is off by 6e-9 at
// r = ln 2 / 2.
Exponential exponential(const Term& binades, double unit, const Formula& remainder) {
  const Term rounded = binades + rounder;
  const Term n = rounded - rounder;
  const Term r = remainder(n);
  const Term square = r * r;
  return {.n = n,
          .scale = rounded << fraction_bits,
          .even = square * (12 / unit) + 120 / (unit * unit * unit),
          .odd = r * (square + 60 / (unit * unit))};
}

// x = 2^exponent * mantissa, with the mantissa within a factor of sqrt(2) of 1.
struct Decomposed {
  Term exponent;
  Term mantissa;
};

Decomposed decompose(const Term& x) {
  // A subnormal's bits count its multiples of 2^-149.
  const Condition is_subnormal = x < std::numeric_limits<float>::min();
  const Term normal = select(is_subnormal, s32_to_f32(x), x);
  const Term exponent = sub_s32(normal, std::numbers::sqrt2 / 2) >> fraction_bits;
  return {s32_to_f32(exponent) - select(is_subnormal, 149, 0),
          sub_s32(normal, exponent << fraction_bits)};
}

// ln((1 + s) / (1 - s)) - 2s, by `terms` terms of the series 2s^3/3 + 2s^5/5 + ...
Term logarithm_rest(const Term& s, int terms) {
  const Term square = s * s;
  Term sum = 2.0 / (2 * terms + 1);
  for (int k = terms - 1; k > 0; --k) sum = sum * square + 2.0 / (2 * k + 1);
  return sum * square * s;
}

}  // namespace

Term magnitude_of(const Term& x) { return x & Term::bits(~sign_bit); }

Term sign_of(const Term& x) { return x & Term::bits(sign_bit); }

Term head_of(const Term& x) { return x & Term::bits(~0U << head_digits); }

Term clamp(const Term& x, double low, double high) { return min(high, max(low, x)); }

Term polynomial(const Term& x, std::initializer_list<double> coefficients) {
  auto coefficient = std::rbegin(coefficients);
  Term sum = *coefficient;
  while (++coefficient != std::rend(coefficients)) sum = sum * x + *coefficient;
  return sum;
}

Wide wide_product(const Term& x, float factor) {
  const Term head = head_of(x);
  return wide_product(Wide{head, x - head}, factor);
}

Wide wide_product(const Wide& x, float factor) {
  const double head = head_of_constant(factor);
  return {x.high * head, x.high * (factor - head) + x.low * factor};
}

Term Exponential::times(float factor) const {
  const Term fraction = 1 + (odd + odd) / denominator();
  if (factor == 1) return scaled(fraction, n);
  int exponent = 0;
  const float mantissa = std::frexp(factor, &exponent);
  return scaled(fraction * mantissa, n + exponent);
}

Exponential power_of_two(const Term& x) {
  return exponential(x, ln2, [&](const Term& n) { return x - n; });
}

Exponential power_of_e(const Term& x) {
  return exponential(x * log2e, 1, [&](const Term& n) { return x - n * ln2_head - n * ln2_tail; });
}

Exponential power_of_e(const Wide& x) {
  const Term high = clamp(x.high, -256, 256);
  const Term low =
      max(min(x.low, 1), -1);  // Beside an infinite `high` it is NaN, which this drops.
  return exponential((high + low) * log2e, 1,
                     [&](const Term& n) { return (high - n * ln2_head) + (low - n * ln2_tail); });
}

Term logarithm(const Term& x) {
  const auto [exponent, m] = decompose(x);
  const Term s = (m - 1) / (m + 1);
  return exponent * ln2 + (logarithm_rest(s, 4) + (s + s));
}

Wide wide_logarithm(const Term& x) {
  const auto [exponent, m] = decompose(x);
  const Term f = m - 1;
  const Term divisor = m + 1;
  const Term s = f / divisor;
  // What the head of s leaves of f / (2 + f), by products that are exact.
  const Term s_head = head_of(s);
  const Term f_head = head_of(f);
  const Term lead = s_head + s_head;
  const Term s_tail = (f - lead - s_head * f_head - s_head * (f - f_head)) / divisor;
  const Term rest = logarithm_rest(s, 5) + (s_tail + s_tail) + exponent * ln2_tail;
  const Term binades = exponent * ln2_head;
  const Term high = head_of(binades + lead + rest);
  return {high, binades - high + lead + rest};
}

Term logarithm_of_one_plus(const Term& x) {
  // 2s is taken first, since halving a subnormal would round it.
  const Term twice_s = x / (x * 0.5 + 1);
  return logarithm_rest(twice_s * 0.5, 6) + twice_s;
}

}  // namespace pyonednn::vector_math
