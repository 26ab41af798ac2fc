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

class Program {
 public:
  // `invoker` is None for the CPU, or a Python callable that makes each kernel call in its place:
  //   invoker(code_address, code_size, isa, words, [(address, bytes, writable), ...])
  Program(std::shared_ptr<const Schedule> schedule, const std::vector<KernelSpec>& specs,
          std::vector<Buffer> buffers, nanobind::object invoker);

  // Call it with the GIL. `user_scratch` has any alignment, or is null for the library's own.
  void run(std::span<std::byte* const> arguments, std::span<const Extent> extents,
           std::byte* user_scratch) const;

 private:
  struct Loaded {
    std::shared_ptr<const CodeMemory> code;
    IsaFeatures isa;
  };

  void run_on_invoker(const Addresses& addresses, std::span<const Extent> extents) const;
  nanobind::list regions(const Addresses& addresses, std::span<const Extent> extents,
                         int thread) const;

  std::shared_ptr<const Schedule> schedule_;
  std::vector<Buffer> buffers_;
  nanobind::object invoker_;
  std::vector<Loaded> loaded_;
  std::vector<Kernel> entries_;
};

}  // namespace pyonednn
