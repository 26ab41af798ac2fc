// Typed loads and stores of any number of elements. None touches a byte beyond its elements, and
// none takes more than two free registers, or four to store bf16.
#pragma once

#include <functional>

#include "jit/emitter.hpp"

namespace pyonednn {

// Elements in memory. `at(i)` may emit scalar code, and is valid until it is called again.
struct Elements {
  DataType type;
  int count;
  bool adjacent;
  std::function<Location(int index)> at;

  static Elements from(const Location& first, DataType type, int count) {
    return {type, count, true, [=](int index) { return first + index * size_of(type); }};
  }
  int bytes() const { return count * size_of(type); }
};

// As they are in memory, with zeros behind them.
void load_raw(Emitter& e, const Vec& d, const Elements& elements);
void store_raw(Emitter& e, const Elements& elements, const Vec& a);
// The same from part `index` of a register that is cut into parts of `bytes`, a power of two. It
// takes one more free register.
void store_part(Emitter& e, const Elements& elements, const Vec& a, int bytes, int index);

// Extends integers to `size` bytes each; 16-bit floats become f32.
void load_widened(Emitter& e, const Vec& d, const Elements& elements, int size = 4);
// Rounds f32 lanes to the elements' float type. Overwrites `a`.
void store_float(Emitter& e, const Elements& elements, const Vec& a);

}  // namespace pyonednn
