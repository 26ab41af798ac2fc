// The extension module, pyonednn._native.
#include "bind/bind.hpp"

NB_MODULE(_native, module) {
  // A daemon thread may rightly hold a primitive when the interpreter exits.
  nanobind::set_leak_warnings(false);

  pyonednn::bind_cpu(module);
  pyonednn::bind_kernel_cache(module);
  pyonednn::bind_kernels(module);
  pyonednn::bind_tape(module);
  pyonednn::bind_schedule(module);
  pyonednn::bind_program(module);
  pyonednn::bind_binder(module);
  pyonednn::bind_frame(module);
  pyonednn::bind_float_mode(module);
}
