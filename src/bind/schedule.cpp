// Turns the node tree that ScheduleBuilder records into the executor's own.
#include "runtime/schedule.hpp"

#include <nanobind/stl/string_view.h>

#include <cstring>
#include <stdexcept>

#include "bind/bind.hpp"

namespace nb = nanobind;
using namespace nb::literals;

namespace pyonednn {
namespace {

template <class T>
T field(nb::handle object, const char* name) {
  return nb::cast<T>(object.attr(name));
}

// Modulo 2^64, as the executor computes.
int64_t to_word(nb::handle integer) {
  const auto word = static_cast<int64_t>(PyLong_AsUnsignedLongLongMask(integer.ptr()));
  if (word == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
  return word;
}

Size to_size(nb::handle size) {
  if (PyLong_Check(size.ptr()) || !nb::hasattr(size.type(), "slot")) return {to_word(size), 0};
  return {1, field<uint32_t>(size, "slot")};
}

Expr to_expr(nb::handle value) {
  const bool is_size = PyIndex_Check(value.ptr()) != 0;
  const Size constant = to_size(is_size ? nb::borrow(value) : value.attr("constant"));
  Expr expr;
  if (constant.slot == 0) {
    expr.constant = constant.constant;
  } else {
    expr.terms.push_back({unit_variable, constant});
  }
  if (is_size) return expr;
  for (const auto [variable, factor] : field<nb::dict>(value, "terms"))
    expr.terms.push_back({nb::cast<Variable>(variable), to_size(factor)});
  return expr;
}

Call to_call(nb::handle node) {
  Call call{field<size_t>(node, "kernel"), {}, {}};
  for (const nb::handle value : field<nb::list>(node, "words")) {
    const Expr expr = to_expr(value);
    const auto word = static_cast<uint32_t>(call.constants.size());
    call.constants.push_back(expr.constant);
    for (const auto [variable, factor] : expr.terms) call.terms.push_back({word, variable, factor});
  }
  if (call.constants.size() > max_words) throw std::length_error("a kernel has too many words");
  return call;
}

std::vector<Node> to_nodes(nb::handle nodes);

Node to_node(nb::handle node) {
  const nb::object type_name = node.type().attr("__name__");
  const auto kind = nb::cast<std::string_view>(type_name);
  if (kind == "Call") return {to_call(node)};

  const auto variable = field<Variable>(node, "variable");
  const auto expr = [node](const char* name) { return to_expr(node.attr(name)); };
  if (kind == "Loop")
    return {
        Loop{variable, expr("trips"), field<bool>(node, "parallel"), to_nodes(node.attr("body"))}};
  if (kind == "Let")
    return {Let{variable, expr("value"), to_size(node.attr("divisor")), expr("lo"), expr("hi")}};
  return {Read{variable, expr("address"), expr("lo"), expr("hi")}};
}

std::vector<Node> to_nodes(nb::handle nodes) {
  std::vector<Node> converted;
  for (const nb::handle node : nodes) converted.push_back(to_node(node));
  return converted;
}

Constant to_constant(Variable variable, const nb::bytes& data) {
  Constant constant{variable, data.size(), {}};
  constant.lines.resize(data.size() / cache_line + 1);
  std::memcpy(constant.lines.data(), data.data(), data.size());
  return constant;
}

void init_schedule(Schedule* self, nb::handle setup, nb::handle nodes, size_t variables,
                   int threads, nb::handle regions, nb::handle prepared_bytes,
                   nb::handle scratch_bytes, nb::handle constants) {
  if (variables > max_variables) throw std::length_error("a schedule has too many variables");
  Schedule schedule{to_nodes(setup),         to_nodes(nodes),        variables, threads, {},
                    to_size(prepared_bytes), to_size(scratch_bytes), {}};
  for (const auto [variable, region] : nb::cast<nb::dict>(regions))
    schedule.regions.push_back({nb::cast<Variable>(variable), field<bool>(region, "prepared"),
                                to_size(region.attr("offset")), to_size(region.attr("nbytes")),
                                to_size(region.attr("thread_stride"))});
  for (const auto [variable, data] : nb::cast<nb::dict>(constants))
    schedule.constants.push_back(
        to_constant(nb::cast<Variable>(variable), nb::cast<nb::bytes>(data)));
  new (self) Schedule(std::move(schedule));
}

}  // namespace

void bind_schedule(nb::module_& module) {
  module.attr("MAX_VARIABLES") = max_variables;
  nb::class_<Schedule>(module, "Schedule")
      .def("__init__", &init_schedule, "setup"_a, "nodes"_a, "variables"_a, "threads"_a,
           "regions"_a, "prepared_bytes"_a, "scratch_bytes"_a, "constants"_a);
}

}  // namespace pyonednn
