// Runs a schedule. Nothing here allocates, so a small problem costs little more than its kernels.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

#include "runtime/schedule.hpp"

namespace pyonednn {

using Kernel = void (*)(const int64_t* words);

// Makes a kernel call in the CPU's place, on behalf of the thread with the given index.
using Invoker = std::function<void(size_t kernel, std::span<const int64_t> words, int thread)>;

// Where one run's data is.
struct Addresses {
  std::span<const Buffer> buffers;
  std::span<std::byte* const> arguments;
  std::byte* prepared;  // Schedule::prepared_bytes of it, starting on a cache line.
  std::byte* scratch;   // Likewise, of Schedule::scratch_bytes.
  SizeValues sizes = static_sizes;

  std::byte* of(const ScratchRegion& region) const {
    return (region.prepared ? prepared : scratch) + region.offset.in(sizes);
  }
};

// Which of a schedule's two lists of nodes to run.
enum class Part : uint8_t { setup, nodes, both };

// Calls the kernels, on this thread and the pool's.
void execute(const Schedule& schedule, Part part, const Addresses& addresses,
             std::span<const Kernel> kernels);

// Stays on this thread, and deals a parallel loop's tasks to the thread indices in turn.
void execute(const Schedule& schedule, Part part, const Addresses& addresses,
             const Invoker& invoker);

}  // namespace pyonednn
