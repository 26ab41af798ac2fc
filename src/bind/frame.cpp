// Runs a model's primitives in a row, as one call without the GIL.
//
// A plan places each program's arguments once, for any shape. A frame then brings one run's
// memories and sizes.
#include <nanobind/stl/vector.h>

#include <chrono>
#include <deque>
#include <utility>
#include <vector>

#include "base/require.hpp"
#include "bind/array_view.hpp"
#include "bind/bind.hpp"
#include "bind/program.hpp"
#include "runtime/tape.hpp"

namespace nb = nanobind;
using namespace nb::literals;

namespace pyonednn {
namespace {

// Part of one of a frame's memories. `offset` and `bytes` are slots of its sizes.
struct Span {
  size_t memory;
  size_t offset;
  size_t bytes;
  bool writable;
};

// From an array's first element to the end of its last. No stride is negative.
size_t extent_of(const ArrayView& array) {
  if (array.len == 0) return 0;
  Py_ssize_t bytes = array.itemsize;
  for (int axis = 0; axis < array.ndim; ++axis)
    bytes += (array.shape[axis] - 1) * array.strides[axis];
  return static_cast<size_t>(bytes);
}

// Where each argument of a program is.
struct Places {
  std::vector<std::byte*> addresses;
  std::vector<Extent> extents;

  Operands operands() const { return {addresses, extents}; }
};

struct PlacedProgram {
  // Each of `arguments` is a Span, or a constant array that the caller keeps alive.
  PlacedProgram(const Program& program, const nb::list& arguments) : program(&program) {
    for (const nb::handle argument : arguments) {
      if (nb::isinstance<Span>(argument)) {
        spans.emplace_back(constants.addresses.size(), nb::cast<Span>(argument));
        constants.addresses.emplace_back();
        constants.extents.emplace_back();
      } else {
        const ArrayView array(argument);
        constants.addresses.push_back(array.data());
        constants.extents.push_back({extent_of(array), false});
      }
    }
  }

  // Runs the setup now, and never again. It must read constants alone.
  void prepare(nb::handle memory, const Sizes& sizes) {
    const ArrayView array(memory);
    require(std::cmp_greater_equal(array.len, program->schedule().prepared_bytes.in(sizes.values)),
            "what a setup prepares fits its memory");
    prepared = array.data();
    const nb::gil_scoped_release released;
    program->run(Part::setup, constants.operands(), sizes.values, prepared);
  }

  const Program* program;
  Places constants;
  std::vector<std::pair<size_t, Span>> spans;  // With the number of each one's argument.
  std::byte* prepared = nullptr;
};

class Frame {
 public:
  Frame(const nb::list& memories, const Sizes& sizes) : sizes_(sizes.values) {
    for (const nb::handle memory : memories)
      require(memories_.emplace_back(memory).contiguous(), "a frame's memories are contiguous");
  }
  Frame(const Frame&) = delete;
  Frame& operator=(const Frame&) = delete;

  // A signal's handler runs between two programs. The GIL may be contended, so it is taken for
  // that no more often than a person would notice.
  void run(const std::vector<const PlacedProgram*>& programs) const {
    using Clock = std::chrono::steady_clock;
    constexpr std::chrono::milliseconds patience{50};
    Places places;
    for (auto next = programs.begin(); next != programs.end();) {
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
      const nb::gil_scoped_release released;
      const auto deadline = Clock::now() + patience;
      while (next != programs.end() && Clock::now() < deadline) run_one(**next++, places);
    }
  }

 private:
  void run_one(const PlacedProgram& placed, Places& places) const {
    places = placed.constants;
    for (const auto& [argument, span] : placed.spans) {
      const ArrayView& memory = memories_.at(span.memory);
      const int64_t offset = sizes_[span.offset], bytes = sizes_[span.bytes];
      require(offset >= 0 && bytes <= memory.len - offset, "a tensor lies inside its memory");
      places.addresses[argument] = memory.data() + offset;
      places.extents[argument] = {static_cast<size_t>(bytes), span.writable};
    }
    if (placed.prepared != nullptr) {
      placed.program->run(Part::nodes, places.operands(), sizes_, placed.prepared);
    } else {
      placed.program->run(places.operands(), sizes_);
    }
  }

  std::deque<ArrayView> memories_;
  SizeValues sizes_;
};

}  // namespace

void bind_frame(nb::module_& module) {
  nb::class_<Span>(module, "Span")
      .def(nb::init<size_t, size_t, size_t, bool>(), "memory"_a, "offset"_a, "bytes"_a,
           "writable"_a);
  nb::class_<PlacedProgram>(module, "PlacedProgram")
      .def(nb::init<const Program&, const nb::list&>(), "program"_a, "arguments"_a,
           nb::keep_alive<1, 2>(), nb::keep_alive<1, 3>())
      .def("prepare", &PlacedProgram::prepare, "memory"_a, "sizes"_a, nb::keep_alive<1, 2>());
  nb::class_<Frame>(module, "Frame")
      .def(nb::init<const nb::list&, const Sizes&>(), "memories"_a, "sizes"_a,
           nb::keep_alive<1, 3>())
      .def("run", &Frame::run, "programs"_a);
}

}  // namespace pyonednn
