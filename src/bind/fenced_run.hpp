// One run of a schedule on an invoker, arranged so that a misuse of scratch can be seen.
//
// The regions move to memory of the run's own, with wide gaps between them. Each has a bytearray of
// marks, 0xff for a byte that nothing wrote, which the invoker keeps up to date. A thread's own
// regions are marked again around each task.
#pragma once

#include <nanobind/nanobind.h>

#include <vector>

#include "runtime/executor.hpp"

namespace pyonednn {

class FencedRun {
 public:
  FencedRun(const Schedule& schedule, Part part, const Addresses& addresses);

  void execute(const Invoker& invoker);
  // Appends (address, bytes, writable, marks) for each region and constant that `thread` may touch.
  void describe(nanobind::list& regions, int thread) const;

 private:
  void spread_regions();
  void mark_unwritten(size_t region);
  // Whether an earlier run's setup has filled the region.
  bool is_given(const ScratchRegion& region) const {
    return region.prepared && part_ == Part::nodes;
  }

  const Schedule& original_;
  const Addresses& callers_;
  Part part_;
  Schedule schedule_;
  Addresses addresses_;
  std::vector<Constant::Line> memory_;
  std::vector<nanobind::bytearray> marks_;
};

}  // namespace pyonednn
