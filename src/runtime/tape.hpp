// The arithmetic that turns a shape into the sizes that a plan's schedules read.
//
// pyonednn/base/sizes.py records it.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "base/reflection.hpp"

namespace pyonednn {

// One shape's value for each slot of a tape.
struct Sizes {
  std::vector<int64_t> values;
};

PYONEDNN_ENUM(SizeOperation, constant, leaf, add, multiply, divide, min, max)

struct Tape {
  // It fills the slot of its own index. `a` is a constant, a leaf's number, or a slot like `b`.
  struct Instruction {
    SizeOperation operation;
    int64_t a;
    int64_t b;
  };

  // Nothing if a guard fails, a divisor is not positive, or a value passes 64 bits.
  std::optional<Sizes> evaluate(std::span<const int64_t> shape) const;

  std::vector<Instruction> instructions;
  std::vector<size_t> guards;  // These slots must not be negative.
  size_t leaves;
};

constexpr int64_t floor_divide(int64_t value, int64_t divisor) {
  if (divisor == 1) return value;
  return value / divisor - (value % divisor < 0 ? 1 : 0);
}

}  // namespace pyonednn
