// Checks one run-time argument against its declaration in pyonednn/execution/arguments.py.
//
// This decides only whether a value fits. Conversions, and the wording of errors, are Python's.
#pragma once

#include <nanobind/nanobind.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

namespace pyonednn {

// A value that fits its argument. It must stay in place, since `address` may point into it.
struct Accepted {
  nanobind::object given;  // What the caller passed, or else what was allocated.
  nanobind::object owner;  // A Memory, a NumPy array or a number. It keeps `address` valid.
  std::byte* address = nullptr;
  size_t bytes = 0;
  uint32_t number = 0;  // The bits of a Python number, as f32 or s32.
};

// The Python objects that checks look at, fetched once.
struct Vocabulary {
  Vocabulary();
  nanobind::object ndarray, numpy_scalar, memory;
  nanobind::str dtype{"dtype"}, desc{"desc"}, buffer{"_buffer"};
};

class Argument {
 public:
  enum class Kind : uint8_t { tensor, scales, zero_points, scratchpad };

  explicit Argument(nanobind::handle declaration);

  // Fills `accepted`, or raises InvalidArguments. `value` is None if the caller left it out.
  void accept(nanobind::handle value, Accepted& accepted) const;

  Kind kind() const { return kind_; }
  bool writable() const { return writable_; }

  // Where a call has it: call[keyword], call[keyword][key] or call[keyword][key][part].
  nanobind::object keyword, key;
  std::optional<Py_ssize_t> part;

 private:
  void read_tensor(nanobind::handle desc);
  void read_numbers();

  bool fits(nanobind::handle value, Accepted& accepted) const;
  bool tensor_fits(nanobind::handle value, Accepted& accepted) const;
  bool numbers_fit(nanobind::handle value, Accepted& accepted) const;
  bool number_fits(nanobind::handle value, Accepted& accepted) const;
  bool scratchpad_fits(nanobind::handle value, Accepted& accepted) const;
  bool has_dtype(nanobind::handle array) const;
  bool has_layout(const Py_buffer& array) const;
  bool in_range(const std::byte* numbers) const;

  const Vocabulary& python_;
  nanobind::object declaration_;
  Kind kind_ = Kind::tensor;
  bool writable_ = false;
  size_t bytes_ = 0;
  nanobind::object dtype_;
  Py_ssize_t element_bytes_ = 0;

  // Tensors.
  nanobind::object desc_;
  std::vector<Py_ssize_t> dims_;
  std::vector<Py_ssize_t> strides_;  // In bytes. Empty where only a Memory will do.

  // Scales and zero points.
  bool divides_ = false;
  int32_t lo_ = 0, hi_ = 0;
};

}  // namespace pyonednn
