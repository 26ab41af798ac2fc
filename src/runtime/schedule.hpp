// A schedule: the loop nest around a primitive's kernel calls, as data.
//
// Every value is an int64, and addresses are variables like any other. Python builds schedules
// (pyonednn/execution/schedule.py) and the executor runs them; neither knows a primitive.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <variant>
#include <vector>

namespace pyonednn {

// A running thread keeps its variables and one call's words on its stack.
inline constexpr size_t max_variables = 1024;
inline constexpr size_t max_words = 512;

// Scratch regions and constants start on a cache line.
inline constexpr size_t cache_line = 64;

using Variable = uint32_t;
inline constexpr Variable thread_variable = 0;            // The running thread's index.
inline constexpr Variable unit_variable = max_variables;  // Always 1.

// One run's value for each slot of its plan's tape. Slot 0 holds 1.
using SizeValues = std::span<const int64_t>;
inline constexpr std::array<int64_t, 1> static_sizes{1};

// A constant, or a value that the run's shape decides.
struct Size {
  int64_t constant = 0;
  uint32_t slot = 0;

  int64_t in(SizeValues sizes) const { return constant * sizes[slot]; }
};

// constant + sum(factor * variable)
struct Expr {
  struct Term {
    Variable variable;
    Size factor;
  };
  int64_t constant = 0;
  std::vector<Term> terms;
};

struct Node;

// for (variable = 0; variable < count; ++variable) body
// A parallel loop joins at its end, and holds no other.
struct Loop {
  Variable variable;
  Expr count;
  bool parallel;
  std::vector<Node> body;
};

// variable = min(max(floor(value / divisor), lo), hi), for a positive divisor.
struct Let {
  Variable variable;
  Expr value;
  Size divisor;
  Expr lo, hi;
};

// variable = min(max(the int32 at address, lo), hi)
struct Read {
  Variable variable;
  Expr address;
  Expr lo, hi;
};

// kernels[kernel](words). Most words are constant, so a call copies them all and adds a few terms.
struct Call {
  struct Term {
    uint32_t word;
    Variable variable;
    Size factor;
  };
  size_t kernel;
  std::vector<int64_t> constants;
  std::vector<Term> terms;
};

struct Node {
  std::variant<Loop, Let, Read, Call> action;
};

// Part of the scratchpad. `variable` is its address, and thread t's copy is t * thread_stride on.
struct ScratchRegion {
  Variable variable;
  bool prepared;  // It holds what the setup leaves, and its offset counts from Addresses::prepared.
  Size offset;
  Size bytes;
  Size thread_stride;  // 0 if the threads share it.
};

// Read-only data, whose address is `variable`.
struct Constant {
  struct alignas(cache_line) Line {
    std::byte bytes[cache_line];
  };
  Variable variable;
  size_t bytes;
  std::vector<Line> lines;
};

// The address of the call's argument number `argument` is `variable`.
struct Buffer {
  Variable variable;
  size_t argument;
};

struct Schedule {
  std::vector<Node> setup;  // What need not be repeated while its arguments keep their values.
  std::vector<Node> nodes;
  size_t variables;
  int threads;  // Thread indices stay below this.
  std::vector<ScratchRegion> regions;
  Size prepared_bytes;
  Size scratch_bytes;
  std::vector<Constant> constants;
};

}  // namespace pyonednn
