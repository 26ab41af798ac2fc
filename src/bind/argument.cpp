#include "bind/argument.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <string>

#include "bind/array_view.hpp"

namespace nb = nanobind;

namespace pyonednn {
namespace {

bool is_a(nb::handle value, nb::handle type) {
  return PyObject_TypeCheck(value.ptr(), reinterpret_cast<PyTypeObject*>(type.ptr())) != 0;
}

bool same(nb::handle a, nb::handle b) { return a.is(b) || a.equal(b); }

// Never destroyed, since Python is gone by then. The GIL guards it: a static's own lock could
// deadlock with an import.
const Vocabulary& vocabulary() {
  static const Vocabulary* instance = nullptr;
  if (instance == nullptr) instance = new Vocabulary;
  return *instance;
}

}  // namespace

Vocabulary::Vocabulary()
    : ndarray(nb::module_::import_("numpy").attr("ndarray")),
      numpy_scalar(nb::module_::import_("numpy").attr("number")),
      memory(nb::module_::import_("pyonednn.values.memory").attr("Memory")) {}

Argument::Argument(nb::handle declaration)
    : keyword(declaration.attr("keyword")),
      key(declaration.attr("key")),
      part(nb::cast<std::optional<Py_ssize_t>>(declaration.attr("part"))),
      python_(vocabulary()),
      declaration_(nb::borrow(declaration)) {
  const auto kind = nb::cast<std::string>(declaration.attr("kind"));
  if (kind == "tensor") {
    writable_ = nb::cast<bool>(declaration.attr("output"));
    read_tensor(declaration.attr("desc"));
  } else if (kind == "scales") {
    kind_ = Kind::scales;
    divides_ = nb::cast<bool>(declaration.attr("divides"));
    read_numbers();
  } else if (kind == "zero_points") {
    kind_ = Kind::zero_points;
    lo_ = nb::cast<int32_t>(declaration.attr("lo"));
    hi_ = nb::cast<int32_t>(declaration.attr("hi"));
    read_numbers();
  } else {
    kind_ = Kind::scratchpad;
    writable_ = true;
    bytes_ = nb::cast<size_t>(declaration.attr("nbytes"));
  }
}

void Argument::read_tensor(nb::handle desc) {
  desc_ = nb::borrow(desc);
  bytes_ = nb::cast<size_t>(desc.attr("size"));
  dtype_ = desc.attr("dtype").attr("numpy");
  element_bytes_ = nb::cast<Py_ssize_t>(dtype_.attr("itemsize"));
  dims_ = nb::cast<std::vector<Py_ssize_t>>(desc.attr("dims"));
  if (const nb::object strides = desc.attr("strides"); !strides.is_none())
    for (const nb::handle stride : strides)
      strides_.push_back(nb::cast<Py_ssize_t>(stride) * element_bytes_);
}

void Argument::read_numbers() {
  dtype_ = declaration_.attr("dtype").attr("numpy");
  bytes_ = nb::cast<size_t>(declaration_.attr("count")) * sizeof(Accepted::number);
}

void Argument::accept(nb::handle value, Accepted& accepted) const {
  accepted.owner = nb::borrow(value);
  accepted.bytes = bytes_;
  if (!fits(value, accepted)) {
    accepted.owner = declaration_.attr("view")(value);
    if (!fits(accepted.owner, accepted)) {
      const nb::object error = declaration_.attr("error")(accepted.owner);
      PyErr_SetObject(error.type().ptr(), error.ptr());
      throw nb::python_error();
    }
  }
  accepted.given = value.is_none() ? accepted.owner : nb::borrow(value);
}

bool Argument::fits(nb::handle value, Accepted& accepted) const {
  if (kind_ == Kind::tensor) return tensor_fits(value, accepted);
  if (kind_ == Kind::scratchpad) return scratchpad_fits(value, accepted);
  return numbers_fit(value, accepted) && in_range(accepted.address);
}

bool Argument::tensor_fits(nb::handle value, Accepted& accepted) const {
  if (is_a(value, python_.ndarray)) {
    if (!has_dtype(value)) return false;
    const ArrayView array(value);
    accepted.address = array.data();
    return has_layout(array) && !(writable_ && array.readonly != 0);
  }
  if (!is_a(value, python_.memory) || !same(nb::getattr(value, python_.desc), desc_)) return false;
  const ArrayView buffer(nb::getattr(value, python_.buffer));
  accepted.address = buffer.data();
  return buffer.bytes() >= bytes_;
}

bool Argument::has_dtype(nb::handle array) const {
  return same(nb::getattr(array, python_.dtype), dtype_);
}

bool Argument::has_layout(const Py_buffer& array) const {
  if (strides_.empty() || array.ndim != std::ssize(dims_) || array.itemsize != element_bytes_)
    return false;
  for (size_t axis = 0; axis < dims_.size(); ++axis) {
    const bool stride_matters = dims_[axis] > 1 && bytes_ > 0;
    if (array.shape[axis] != dims_[axis]) return false;
    if (stride_matters && array.strides[axis] != strides_[axis]) return false;
  }
  return true;
}

bool Argument::numbers_fit(nb::handle value, Accepted& accepted) const {
  if (PyFloat_Check(value.ptr()) || PyLong_CheckExact(value.ptr()))
    return bytes_ == sizeof accepted.number && number_fits(value, accepted);
  if (!is_a(value, python_.ndarray) && !is_a(value, python_.numpy_scalar)) return false;
  if (!has_dtype(value)) return false;
  const ArrayView array(value);
  accepted.address = array.data();
  return array.ndim <= 1 && array.bytes() == bytes_ && array.contiguous();
}

bool Argument::number_fits(nb::handle value, Accepted& accepted) const {
  accepted.address = reinterpret_cast<std::byte*>(&accepted.number);
  if (kind_ == Kind::zero_points) {
    int32_t integer = 0;
    if (!nb::try_cast(value, integer, /*convert=*/false)) return false;
    accepted.number = std::bit_cast<uint32_t>(integer);
    return true;
  }
  double real = 0;
  if (!nb::try_cast(value, real) || std::abs(real) > std::numeric_limits<float>::max())
    return false;
  accepted.number = std::bit_cast<uint32_t>(static_cast<float>(real));
  return true;
}

// Scales are judged by their bits: without the sign, they order as their magnitudes do.
bool Argument::in_range(const std::byte* numbers) const {
  constexpr int32_t all_bits = -1, magnitude = 0x7FFFFFFF, largest_finite = 0x7F7FFFFF;
  const bool is_scale = kind_ == Kind::scales;
  const int32_t mask = is_scale ? magnitude : all_bits;
  const int32_t lo = is_scale ? static_cast<int32_t>(divides_) : lo_;
  const int32_t hi = is_scale ? largest_finite : hi_;
  int32_t outside = 0;  // No early exit, so that the loop vectorizes.
  for (size_t offset = 0; offset < bytes_; offset += sizeof(int32_t)) {
    int32_t number = 0;
    std::memcpy(&number, numbers + offset, sizeof number);
    outside |=
        static_cast<int32_t>((number & mask) < lo) | static_cast<int32_t>((number & mask) > hi);
  }
  return outside == 0;
}

bool Argument::scratchpad_fits(nb::handle value, Accepted& accepted) const {
  if (!is_a(value, python_.ndarray)) return false;
  if (nb::cast<bool>(nb::getattr(value, python_.dtype).attr("hasobject"))) return false;
  const ArrayView array(value);
  accepted.address = array.data();
  accepted.bytes = array.bytes();
  return array.readonly == 0 && array.contiguous() && array.bytes() >= bytes_;
}

}  // namespace pyonednn
