#include "runtime/tape.hpp"

#include <algorithm>
#include <utility>

#include "base/require.hpp"

namespace pyonednn {
namespace {

std::optional<int64_t> combine(SizeOperation operation, int64_t a, int64_t b) {
  int64_t result = 0;
  switch (operation) {
    case SizeOperation::add:
      return __builtin_add_overflow(a, b, &result) ? std::nullopt : std::optional(result);
    case SizeOperation::multiply:
      return __builtin_mul_overflow(a, b, &result) ? std::nullopt : std::optional(result);
    case SizeOperation::divide:
      return b > 0 ? std::optional(floor_divide(a, b)) : std::nullopt;
    default:
      return operation == SizeOperation::min ? std::min(a, b) : std::max(a, b);
  }
}

}  // namespace

std::optional<Sizes> Tape::evaluate(std::span<const int64_t> shape) const {
  require(shape.size() == leaves, "a shape has a value for each leaf");
  std::vector<int64_t> values;
  values.reserve(instructions.size());
  for (const auto& [operation, a, b] : instructions) {
    if (operation == SizeOperation::constant) {
      values.push_back(a);
    } else if (operation == SizeOperation::leaf) {
      values.push_back(shape[a]);
    } else if (const auto value = combine(operation, values[a], values[b])) {
      values.push_back(*value);
    } else {
      return std::nullopt;
    }
  }
  if (std::ranges::any_of(guards, [&](size_t slot) { return values[slot] < 0; })) return {};
  return Sizes{std::move(values)};
}

}  // namespace pyonednn
