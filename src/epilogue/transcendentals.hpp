// The eltwise functions that f32 cannot give exactly. For any argument and parameters, each is
// within max(1e-6 * |y|, 1e-7) of the true y; pow may add 2e-7 * |y ln|y||.
#pragma once

#include "jit/formula.hpp"

namespace pyonednn::transcendentals {

Term exp(const Term& x);
Term log(const Term& x);
Term pow(const Term& x, float alpha, float beta);
Term tanh(const Term& x);
Term logistic(const Term& x);
Term elu(const Term& x, float alpha);
Term swish(const Term& x, float alpha);
Term soft_relu(const Term& x, float alpha);
Term mish(const Term& x);
Term gelu_erf(const Term& x);
Term gelu_tanh(const Term& x);
Term erf(const Term& x);
// These two give NaN beyond 2^22, where neighbouring f32 lie half a radian apart.
Term sin(const Term& x);
Term cos(const Term& x);
Term atan(const Term& x);

}  // namespace pyonednn::transcendentals
