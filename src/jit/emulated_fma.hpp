// The fused multiply-add of SSE4.1 and AVX, which have no instruction for it.
#pragma once

#include "jit/emitter.hpp"

namespace pyonednn {

// The registers that an emulated FMA works in, and one more for a `b` in memory. Those that are not
// free are spilled, so a tile should leave them, but need not.
constexpr int emulated_fma_registers = 4;

void emulate_fma(Emitter& e, const Vec& sum, const Vec& a, const Source& b);

}  // namespace pyonednn
