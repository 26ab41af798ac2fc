// Binds the ISA features, and their detection.
#include "base/cpu.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include "base/amx_permission.hpp"
#include "bind/bind.hpp"

namespace nb = nanobind;

namespace pyonednn {

void bind_cpu(nb::module_& module) {
  nb::enum_<Feature>(module, "Feature", nb::is_arithmetic())
      .value("sse41", Feature::sse41)
      .value("avx", Feature::avx)
      .value("avx2", Feature::avx2)
      .value("avx_vnni", Feature::avx_vnni)
      .value("avx_ne_convert", Feature::avx_ne_convert)
      .value("avx512", Feature::avx512)
      .value("avx512_vnni", Feature::avx512_vnni)
      .value("avx512_bf16", Feature::avx512_bf16)
      .value("avx512_fp16", Feature::avx512_fp16)
      .value("amx", Feature::amx)
      .value("avx512_vbmi", Feature::avx512_vbmi);
  nb::class_<CpuInfo>(module, "CpuInfo")
      .def_ro("features", &CpuInfo::features)
      .def_ro("name", &CpuInfo::name)
      .def_ro("vendor", &CpuInfo::vendor)
      .def_ro("family", &CpuInfo::family)
      .def_ro("model", &CpuInfo::model)
      .def_ro("l1", &CpuInfo::l1)
      .def_ro("l2", &CpuInfo::l2)
      .def_ro("l3", &CpuInfo::l3);
  module.def("detect_cpu", &detect_cpu);
  module.def("why_amx_is_denied", &why_amx_is_denied);
}

}  // namespace pyonednn
