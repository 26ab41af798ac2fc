// The parts of the extension module. Only this directory includes Python's headers.
#pragma once

#include <nanobind/nanobind.h>

namespace pyonednn {

void bind_cpu(nanobind::module_& module);
void bind_kernel_cache(nanobind::module_& module);
void bind_kernels(nanobind::module_& module);
void bind_tape(nanobind::module_& module);
void bind_schedule(nanobind::module_& module);
void bind_program(nanobind::module_& module);
void bind_binder(nanobind::module_& module);
void bind_frame(nanobind::module_& module);
void bind_float_mode(nanobind::module_& module);

}  // namespace pyonednn
