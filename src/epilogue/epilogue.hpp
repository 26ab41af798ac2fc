// The one output pipeline: a list of steps on a tile, then a store. It knows nothing of the kernel
// that filled the tile, so any chain works on any kernel.
//
// Every float step is one correctly rounded operation, which is why results have the same bits on
// every ISA. Nothing here may fuse, reorder or approximate them.
#pragma once

#include <variant>

#include "epilogue/binary_injector.hpp"
#include "epilogue/eltwise_injector.hpp"
#include "epilogue/store.hpp"

namespace pyonednn {

// What a kernel leaves free beside its tile. The count does not grow with the chain.
constexpr int epilogue_registers = 4;

struct EpilogueConf {
  std::vector<std::variant<IntegerStep, BinaryStep, EltwiseStep>> steps;
  StoreConf store;
  PYONEDNN_FIELDS(steps, store);

  void add_words(Words& words) const;
};

// How many of the first steps only add an integer to each channel.
size_t count_offsets(const EpilogueConf& conf);

// Sets a tile to what its sums start from: those offsets, which then cost nothing, or zero.
void start_tile(Emitter& e, const EpilogueConf& conf, Tile& tile);

void finish_tile(Emitter& e, const EpilogueConf& conf, Tile& tile);

// All of that but the store.
void run_steps(Emitter& e, const EpilogueConf& conf, Tile& tile);

}  // namespace pyonednn
