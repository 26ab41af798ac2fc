// The exponential of a softmax, whose arguments are never above 0. That spares it all care for
// overflow, and makes it half as long as the general one.
#pragma once

#include "jit/long_sums.hpp"

namespace pyonednn {

// e^0 is exactly 1, and NaN stays. No result is subnormal: from about -87 down it is exactly 0.
// pyonednn/reference/rows.py defines the bits.
void softmax_exp(Emitter& e, Vecs values);

}  // namespace pyonednn
