// Binds the tape of sizes, and the values that it gives for one shape.
#include "runtime/tape.hpp"

#include <nanobind/stl/tuple.h>

#include "bind/bind.hpp"
#include "bind/confs.hpp"

namespace nb = nanobind;
using namespace nb::literals;

namespace pyonednn {
namespace {

void init_tape(Tape* self, const std::vector<std::tuple<SizeOperation, int64_t, int64_t>>& listed,
               std::vector<size_t> guards, size_t leaves) {
  Tape tape{{}, std::move(guards), leaves};
  for (const auto& [operation, a, b] : listed) tape.instructions.push_back({operation, a, b});
  new (self) Tape(std::move(tape));
}

}  // namespace

void bind_tape(nb::module_& module) {
  nb::class_<Sizes>(module, "Sizes")
      .def("__len__", [](const Sizes& sizes) { return sizes.values.size(); })
      .def("__getitem__", [](const Sizes& sizes, size_t slot) { return sizes.values.at(slot); });
  nb::class_<Tape>(module, "Tape")
      .def("__init__", &init_tape, "instructions"_a, "guards"_a, "leaves"_a)
      .def(
          "evaluate",
          [](const Tape& tape, const std::vector<int64_t>& shape) { return tape.evaluate(shape); },
          "shape"_a);
}

}  // namespace pyonednn
