// Reads NumPy arrays through the buffer protocol, so the build needs none of NumPy's headers.
#pragma once

#include <nanobind/nanobind.h>

#include <cstddef>

namespace pyonednn {

// It asks for no format string, which NumPy cannot give for bf16.
struct ArrayView : Py_buffer {
  explicit ArrayView(nanobind::handle array) : Py_buffer{} {
    if (PyObject_GetBuffer(array.ptr(), this, PyBUF_STRIDES) != 0) throw nanobind::python_error();
  }
  ~ArrayView() { PyBuffer_Release(this); }
  ArrayView(const ArrayView&) = delete;
  ArrayView& operator=(const ArrayView&) = delete;

  std::byte* data() const { return static_cast<std::byte*>(buf); }
  size_t bytes() const { return static_cast<size_t>(len); }
  bool contiguous() const { return PyBuffer_IsContiguous(this, 'A') != 0; }
};

}  // namespace pyonednn
