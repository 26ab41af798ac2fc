// The one binder: it checks a call against a primitive's signature, and then runs it.
//
// It is native because checking five arrays in Python takes longer than a small convolution.
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "bind/argument.hpp"
#include "bind/bind.hpp"
#include "bind/program.hpp"
#include "runtime/float_mode.hpp"

namespace nb = nanobind;
using namespace nb::literals;

namespace pyonednn {
namespace {

// One call's arguments, checked and kept alive.
struct CheckedCall {
  std::vector<Accepted> values;
  std::vector<std::byte*> addresses;
  std::vector<Extent> extents;
  std::byte* user_scratch = nullptr;
  nb::object result;
};

nb::object lookup(nb::handle dict, nb::handle key) {
  PyObject* const found = PyDict_GetItemWithError(dict.ptr(), key.ptr());
  if (found == nullptr && PyErr_Occurred() != nullptr) throw nb::python_error();
  return found == nullptr ? nb::none() : nb::borrow(found);
}

bool is_pair(nb::handle value) {
  return (PyTuple_Check(value.ptr()) || PyList_Check(value.ptr())) && nb::len(value) == 2;
}

bool extents_meet(const Accepted& a, const Accepted& b) {
  const auto start = [](const Accepted& x) { return reinterpret_cast<uintptr_t>(x.address); };
  return std::max(start(a), start(b)) < std::min(start(a) + a.bytes, start(b) + b.bytes);
}

class Binder {
 public:
  // `signature` is a pyonednn.execution.signature.Signature. `runner` is a Program, or else a
  // Python callable that takes the list of accepted values.
  Binder(nb::object signature, nb::object runner)
      : signature_(std::move(signature)),
        runner_(std::move(runner)),
        program_(nb::isinstance<Program>(runner_) ? nb::cast<const Program*>(runner_) : nullptr),
        in_place_(nb::cast<std::vector<Pair>>(signature_.attr("in_place"))) {
    for (const nb::handle declaration : signature_.attr("arguments"))
      arguments_.emplace_back(declaration);
  }

  CheckedCall check(const nb::dict& given) const {
    const DefaultFloatMode float_mode;  // Scales are rounded to f32 here.
    std::vector<nb::object> found(arguments_.size());
    if (!find_all(given, found)) find_all(signature_.attr("regular")(given), found);

    CheckedCall call;
    call.values.resize(arguments_.size());
    call.addresses.reserve(arguments_.size());
    call.extents.reserve(arguments_.size());
    nb::list outputs;
    for (size_t index = 0; index < arguments_.size(); ++index) {
      const Argument& argument = arguments_[index];
      Accepted& value = call.values[index];
      argument.accept(found[index], value);
      call.addresses.push_back(value.address);
      call.extents.push_back({value.bytes, argument.writable()});
      if (argument.kind() == Argument::Kind::scratchpad) {
        call.user_scratch = value.address;
      } else if (argument.writable()) {
        outputs.append(value.given);
      }
    }
    check_overlaps(call.values);
    call.result = outputs.size() == 1 ? nb::object(outputs[0]) : nb::tuple(outputs);
    return call;
  }

  nb::object run(const CheckedCall& call) const {
    if (program_ != nullptr) {
      const nb::gil_scoped_release released;
      program_->run({call.addresses, call.extents}, static_sizes, call.user_scratch);
    } else {
      const DefaultFloatMode float_mode;
      nb::list owners;
      for (const Accepted& value : call.values) owners.append(value.owner);
      runner_(owners);
    }
    return call.result;
  }

 private:
  using Pair = std::pair<size_t, size_t>;

  // Puts each argument's value, or None, in `found`. False if `given` may hold anything else.
  bool find_all(nb::handle given, std::vector<nb::object>& found) const {
    size_t unclaimed = 0;
    for (const auto [keyword, value] : nb::borrow<nb::dict>(given))
      if (!value.is_none()) unclaimed += PyDict_Check(value.ptr()) ? nb::len(value) : 1;

    for (size_t index = 0; index < arguments_.size(); ++index) {
      const Argument& argument = arguments_[index];
      nb::object value = lookup(given, argument.keyword);
      if (!value.is_none() && !argument.key.is_none()) {
        if (!PyDict_Check(value.ptr())) return false;
        value = lookup(value, argument.key);
      }
      if (!value.is_none() && argument.part.value_or(0) == 0) --unclaimed;
      if (!value.is_none() && argument.part) {
        if (!is_pair(value)) return false;
        value = nb::object(value[*argument.part]);
      }
      found[index] = std::move(value);
    }
    return unclaimed == 0;
  }

  void check_overlaps(const std::vector<Accepted>& values) const {
    for (size_t output = 0; output < values.size(); ++output) {
      if (!arguments_[output].writable()) continue;
      for (size_t other = 0; other < values.size(); ++other) {
        const Accepted &a = values[output], &b = values[other];
        if (other == output || !extents_meet(a, b)) continue;
        if (a.address == b.address && std::ranges::count(in_place_, Pair{output, other}) > 0)
          continue;
        signature_.attr("check_apart")(output, other, a.owner, b.owner);
      }
    }
  }

  nb::object signature_;
  nb::object runner_;
  const Program* program_;
  std::vector<Pair> in_place_;
  std::vector<Argument> arguments_;
};

struct BoundCall {
  const Binder* binder;
  CheckedCall call;
};

}  // namespace

void bind_binder(nb::module_& module) {
  nb::class_<BoundCall>(module, "BoundCall", "A primitive with its arguments, checked once.")
      .def("__call__", [](const BoundCall& bound) { return bound.binder->run(bound.call); });

  nb::class_<Binder>(module, "Binder")
      .def(nb::init<nb::object, nb::object>(), "signature"_a, "runner"_a)
      .def("execute", [](const Binder& binder,
                         const nb::dict& given) { return binder.run(binder.check(given)); })
      .def(
          "bind",
          [](const Binder& binder, const nb::dict& given) {
            return BoundCall{&binder, binder.check(given)};
          },
          nb::keep_alive<0, 1>());
}

}  // namespace pyonednn
