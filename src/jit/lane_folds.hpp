// Folds the lanes of vectors in one order, whatever their width.
#pragma once

#include "jit/long_sums.hpp"

namespace pyonednn {

// `vectors`, which are 1, 2 or 4, hold a sequence of runs of `length` lanes: a power of two, of
// whole vectors. Each run's neighbours are joined in pairs, then those pairs in pairs, and so on.
// The results are left in the first lanes of the first vector. Takes one free register.
void fold_lanes(Emitter& e, Vecs vectors, int length, const Join& join);

// Sets the lanes from `count` on to `bits`.
void fill_lanes(Emitter& e, const Vec& v, int count, uint32_t bits);

}  // namespace pyonednn
