// A schedule with its kernels loaded: where the kernel cache meets the executor.
#pragma once

#include <nanobind/nanobind.h>

#include <cstddef>
#include <memory>
#include <span>
#include <stdexcept>
#include <vector>

#include "base/isa.hpp"
#include "jit/kernel_cache.hpp"
#include "runtime/executor.hpp"

namespace pyonednn {

// A kernel needs instructions that this CPU does not have.
class IsaMissing : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The bytes from an argument's first element to the end of its last.
struct Extent {
  size_t bytes;
  bool writable;
};

// One run's arguments, by their numbers.
struct Operands {
  std::span<std::byte* const> addresses;
  std::span<const Extent> extents;
};

class Program {
 public:
  // `invoker` is None for the CPU, or a Python callable that makes each kernel call in its place:
  //   invoker(code_address, code_size, isa, words, [(address, bytes, writable, marks), ...])
  // The list is all that the kernel may touch. Only scratch has marks: see fenced_run.hpp.
  Program(std::shared_ptr<const Schedule> schedule, const std::vector<KernelSpec>& specs,
          std::vector<Buffer> buffers, nanobind::object invoker);

  const Schedule& schedule() const { return *schedule_; }

  // The two below are called without the GIL.

  // Runs the whole schedule. `user_scratch` has any alignment, or is null for the library's own.
  void run(const Operands& operands, SizeValues sizes, std::byte* user_scratch = nullptr) const;

  // Runs one part. The caller keeps `prepared` from the setup to the runs of the rest.
  void run(Part part, const Operands& operands, SizeValues sizes, std::byte* prepared) const;

 private:
  struct Loaded {
    std::shared_ptr<const CodeMemory> code;
    IsaFeatures isa;
  };

  void run_at(Part part, const Addresses& addresses, std::span<const Extent> extents) const;
  nanobind::list argument_regions(const Addresses& addresses,
                                  std::span<const Extent> extents) const;

  std::shared_ptr<const Schedule> schedule_;
  std::vector<Buffer> buffers_;
  nanobind::object invoker_;
  std::vector<Loaded> loaded_;
  std::vector<Kernel> entries_;
};

}  // namespace pyonednn
