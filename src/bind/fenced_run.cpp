#include "bind/fenced_run.hpp"

#include <cstring>
#include <limits>

namespace nb = nanobind;

namespace pyonednn {
namespace {

constexpr int64_t least_gap = 4096;
constexpr int unwritten = 0xff;
// A call of this kernel stands for the start or the end of a task.
constexpr size_t task_border = std::numeric_limits<size_t>::max();

void add_task_borders(std::vector<Node>& nodes) {
  for (Node& node : nodes) {
    auto* const loop = std::get_if<Loop>(&node.action);
    if (loop == nullptr) continue;
    add_task_borders(loop->body);
    if (!loop->parallel) continue;
    const Node border{Call{task_border, {}, {}}};
    loop->body.insert(loop->body.begin(), border);
    loop->body.push_back(border);
  }
}

}  // namespace

FencedRun::FencedRun(const Schedule& schedule, Part part, const Addresses& addresses)
    : original_(schedule),
      callers_(addresses),
      part_(part),
      schedule_(schedule),
      addresses_(addresses) {
  add_task_borders(schedule_.setup);
  add_task_borders(schedule_.nodes);
  spread_regions();
  for (size_t i = 0; i < schedule_.regions.size(); ++i) {
    const ScratchRegion& region = schedule_.regions[i];
    const int64_t bytes = region.bytes.in(addresses_.sizes);
    marks_.emplace_back().resize(bytes);
    mark_unwritten(i);
    if (is_given(region))
      std::memcpy(addresses_.of(region), callers_.of(original_.regions[i]), bytes);
  }
}

// Each side of a region has a gap that is longer than the region, so no stride can jump it.
void FencedRun::spread_regions() {
  constexpr auto line = static_cast<int64_t>(cache_line);
  int64_t lines = 0;
  for (ScratchRegion& region : schedule_.regions) {
    const int64_t copies = schedule_.threads * region.thread_stride.in(addresses_.sizes);
    const int64_t bytes = std::max(copies, region.bytes.in(addresses_.sizes));
    const int64_t third = (bytes + least_gap) / line;
    region.offset = {.constant = (lines + third) * line};
    lines += 3 * third;
  }
  memory_.resize(lines);
  addresses_.prepared = addresses_.scratch = reinterpret_cast<std::byte*>(memory_.data());
}

void FencedRun::mark_unwritten(size_t region) {
  std::memset(marks_[region].data(), unwritten, marks_[region].size());
}

void FencedRun::execute(const Invoker& invoker) {
  const auto& regions = schedule_.regions;
  // Tasks run one after another here, so the threads' copies of a region can share their marks.
  const Invoker between_borders = [&](size_t kernel, std::span<const int64_t> words, int thread) {
    if (kernel != task_border) return invoker(kernel, words, thread);
    for (size_t i = 0; i < regions.size(); ++i) {
      if (regions[i].thread_stride.in(addresses_.sizes) != 0) mark_unwritten(i);
    }
  };
  pyonednn::execute(schedule_, part_, addresses_, between_borders);
  for (size_t i = 0; i < regions.size(); ++i) {
    if (regions[i].prepared && !is_given(regions[i]))
      std::memcpy(callers_.of(original_.regions[i]), addresses_.of(regions[i]), marks_[i].size());
  }
}

void FencedRun::describe(nb::list& regions, int thread) const {
  const auto add = [&](const void* address, size_t bytes, nb::handle marks) {
    if (bytes == 0) return;
    const bool writable = !marks.is_none();
    regions.append(nb::make_tuple(reinterpret_cast<uintptr_t>(address), bytes, writable, marks));
  };
  for (size_t i = 0; i < marks_.size(); ++i) {
    const ScratchRegion& region = schedule_.regions[i];
    const int64_t own_copy = thread * region.thread_stride.in(addresses_.sizes);
    const nb::handle marks = is_given(region) ? nb::none() : nb::handle(marks_[i]);
    add(addresses_.of(region) + own_copy, marks_[i].size(), marks);
  }
  for (const Constant& constant : schedule_.constants)
    add(constant.lines.data(), constant.bytes, nb::none());
}

}  // namespace pyonednn
