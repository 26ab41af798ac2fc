// Loads a schedule's kernels, and runs them without the GIL.
#include "bind/program.hpp"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/vector.h>

#include "base/cpu.hpp"
#include "bind/bind.hpp"
#include "bind/fenced_run.hpp"
#include "runtime/scratch_arena.hpp"

namespace nb = nanobind;
using namespace nb::literals;

namespace pyonednn {
namespace {

const IsaFeatures cpu_features = detect_cpu().features;

uintptr_t as_integer(const void* address) { return reinterpret_cast<uintptr_t>(address); }

std::byte* on_cache_line(std::byte* address) { return address + -as_integer(address) % cache_line; }

}  // namespace

Program::Program(std::shared_ptr<const Schedule> schedule, const std::vector<KernelSpec>& specs,
                 std::vector<Buffer> buffers, nb::object invoker)
    : schedule_(std::move(schedule)), buffers_(std::move(buffers)), invoker_(std::move(invoker)) {
  for (const KernelSpec& spec : specs) {
    if (invoker_.is_none() && (spec.isa & ~cpu_features) != 0)
      throw IsaMissing("kernel " + spec.name + " needs instructions that this CPU lacks");
    loaded_.push_back({KernelCache::instance().get(spec), spec.isa});
    entries_.push_back(reinterpret_cast<Kernel>(loaded_.back().code->entry()));
  }
}

void Program::run(const Operands& operands, SizeValues sizes, std::byte* user_scratch) const {
  const bool is_users = user_scratch != nullptr;
  const int64_t prepared_bytes = schedule_->prepared_bytes.in(sizes);
  const ScratchLease lease(is_users ? 0 : prepared_bytes + schedule_->scratch_bytes.in(sizes));
  std::byte* const scratchpad = is_users ? on_cache_line(user_scratch) : lease.data();
  run_at(Part::both, {buffers_, operands.addresses, scratchpad, scratchpad + prepared_bytes, sizes},
         operands.extents);
}

void Program::run(Part part, const Operands& operands, SizeValues sizes,
                  std::byte* prepared) const {
  const ScratchLease lease(schedule_->scratch_bytes.in(sizes));
  run_at(part, {buffers_, operands.addresses, prepared, lease.data(), sizes}, operands.extents);
}

void Program::run_at(Part part, const Addresses& addresses, std::span<const Extent> extents) const {
  if (invoker_.is_none()) {
    execute(*schedule_, part, addresses, entries_);
    return;
  }
  const nb::gil_scoped_acquire acquired;
  FencedRun run(*schedule_, part, addresses);
  run.execute([&](size_t kernel, std::span<const int64_t> words, int thread) {
    const auto& [code, isa] = loaded_[kernel];
    nb::list regions = argument_regions(addresses, extents);
    run.describe(regions, thread);
    invoker_(as_integer(code->entry()), code->size(), isa, std::vector(words.begin(), words.end()),
             regions);
  });
}

nb::list Program::argument_regions(const Addresses& addresses,
                                   std::span<const Extent> extents) const {
  nb::list regions;
  for (const Buffer& buffer : buffers_) {
    const auto [bytes, writable] = extents[buffer.argument];
    const uintptr_t address = as_integer(addresses.arguments[buffer.argument]);
    if (bytes > 0) regions.append(nb::make_tuple(address, bytes, writable, nb::none()));
  }
  return regions;
}

void bind_program(nb::module_& module) {
  const nb::exception<IsaMissing> isa_missing(module, "IsaMissing");
  const auto init = [](Program* self, std::shared_ptr<const Schedule> schedule,
                       const std::vector<KernelSpec>& kernels,
                       const std::vector<std::pair<Variable, size_t>>& pairs, nb::object invoker) {
    std::vector<Buffer> buffers;
    buffers.reserve(pairs.size());
    for (const auto& [variable, argument] : pairs) buffers.push_back({variable, argument});
    new (self) Program(std::move(schedule), kernels, std::move(buffers), std::move(invoker));
  };
  nb::class_<Program>(module, "Program")
      .def("__init__", init, "schedule"_a, "kernels"_a, "buffers"_a, "invoker"_a.none());
}

}  // namespace pyonednn
