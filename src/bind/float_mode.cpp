// Lets Python code, NumPy's included, run in the default floating-point environment.
#include <nanobind/nanobind.h>

#include <cfenv>

#include "bind/bind.hpp"

namespace nb = nanobind;

namespace pyonednn {
namespace {

// Kernels obey MXCSR alone, but the C library also reads the x87's rounding mode. So this resets
// the whole environment, where the executor's DefaultFloatMode is enough for generated code.
class DefaultFloatEnvironment {
 public:
  void enter() {
    std::fegetenv(&found_);
    std::fesetenv(FE_DFL_ENV);
  }
  void exit(const nb::args& /*exception*/) const { std::fesetenv(&found_); }

 private:
  std::fenv_t found_{};
};

}  // namespace

void bind_float_mode(nb::module_& module) {
  nb::class_<DefaultFloatEnvironment>(
      module, "DefaultFloatEnvironment",
      "Inside its `with`, the thread rounds to nearest, keeps subnormals and traps nothing.")
      .def(nb::init<>())
      .def("__enter__", &DefaultFloatEnvironment::enter)
      .def("__exit__", &DefaultFloatEnvironment::exit);
}

}  // namespace pyonednn
