// Exponentials and logarithms as formulas: the parts that the transcendental functions are made
// of. Each holds over all of f32 and passes NaN on, unless it says otherwise.
#pragma once

#include <initializer_list>

#include "jit/formula.hpp"

namespace pyonednn::vector_math {

Term magnitude_of(const Term& x);
Term sign_of(const Term& x);  // the sign bit alone
Term head_of(const Term& x);  // the first 12 digits
Term clamp(const Term& x, double low, double high);
// The coefficients start with the constant.
Term polynomial(const Term& x, std::initializer_list<double> coefficients);

// high + low, where one f32 would hold too few digits. `high` alone says if it is finite.
struct Wide {
  Term high;
  Term low;
};
// x * factor, with a relative error near 2^-34. A wide x has at most 12 digits in `high`.
Wide wide_product(const Term& x, float factor);
Wide wide_product(const Wide& x, float factor);

// An exponential as 2^n * (even + odd) / (even - odd). Most functions divide anyway, and the
// fraction lets them do it just once.
struct Exponential {
  Term n;
  Term scale;  // 2^n, for n from -126 to 127; 0 and infinity just beyond
  Term even;
  Term odd;

  Term numerator() const { return scale * (even + odd); }
  Term denominator() const { return even - odd; }
  // numerator - denominator, without the cancellation near an exponent of 0.
  Term excess() const { return (scale - 1) * even + (scale + 1) * odd; }
  // factor * the exponential, which may itself lie outside f32.
  Term times(float factor) const;
  Term value() const { return times(1); }
};

// 2^x and e^x, for |x| up to 256.
Exponential power_of_two(const Term& x);
Exponential power_of_e(const Term& x);
// Any x; far beyond f32's range it saturates.
Exponential power_of_e(const Wide& x);

// ln(x), for a finite x above 0. The wide one suits `wide_product`.
Term logarithm(const Term& x);
Wide wide_logarithm(const Term& x);
// ln(1 + x), for x from 0 to 1.
Term logarithm_of_one_plus(const Term& x);

}  // namespace pyonednn::vector_math
