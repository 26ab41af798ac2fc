// Binds kernel specs, the cache's size and the probe for executable memory.
#include "jit/kernel_cache.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "base/isa.hpp"
#include "bind/bind.hpp"

namespace nb = nanobind;
using namespace nb::literals;

namespace pyonednn {
namespace {

// A kernel whose code was assembled elsewhere.
void init_from_code(KernelSpec* spec, const std::string& name, IsaFeatures isa,
                    const std::vector<std::string>& words, const nb::bytes& bytes) {
  const std::string code(bytes.c_str(), bytes.size());
  std::string key = "assembled " + name + ' ' + std::to_string(isa);
  for (const std::string& word : words) key += ' ' + word;
  new (spec) KernelSpec{name, key + '\n' + code, isa, words,
                        [code] { return std::vector<uint8_t>(code.begin(), code.end()); }};
}

}  // namespace

void bind_kernel_cache(nb::module_& module) {
  nb::class_<KernelSpec>(module, "KernelSpec")
      .def("__init__", &init_from_code, "name"_a, "isa"_a, "words"_a, "code"_a)
      .def_ro("name", &KernelSpec::name)
      .def_ro("isa", &KernelSpec::isa)
      .def_ro("words", &KernelSpec::words)
      .def(
          "generate",
          [](const KernelSpec& spec) {
            const std::vector<uint8_t> code = spec.generate();
            return nb::bytes(code.data(), code.size());
          },
          "The kernel's machine code, generated afresh.")
      .def("__hash__", [](const KernelSpec& spec) { return std::hash<std::string>{}(spec.key); })
      .def(
          "__eq__", [](const KernelSpec& a, const KernelSpec& b) { return a.key == b.key; },
          nb::is_operator(), nb::sig("def __eq__(self, other: object, /) -> bool"));

  KernelCache::instance();  // Made at import, so that no fork can find it half made.
  nb::class_<KernelCache::Usage>(module, "KernelCacheUsage")
      .def_ro("kernels", &KernelCache::Usage::kernels)
      .def_ro("bytes", &KernelCache::Usage::bytes)
      .def_ro("capacity", &KernelCache::Usage::capacity);
  module.def("kernel_cache_usage", [] { return KernelCache::instance().usage(); });
  module.def("set_kernel_cache_capacity",
             [](size_t bytes) { KernelCache::instance().set_capacity(bytes); });

  const nb::exception<CodeDenied> code_denied(module, "CodeDenied", PyExc_PermissionError);
  module.def("why_code_is_denied", &why_code_is_denied);
}

}  // namespace pyonednn
