// Each calling thread keeps one arena between its calls, and frees it when it ends.
#include "runtime/scratch_arena.hpp"

#include <sys/mman.h>

#include <new>
#include <utility>

namespace pyonednn {
namespace {

constexpr size_t small_page = size_t{4} << 10;
constexpr size_t huge_page = size_t{2} << 20;
// Scattered small pages collide in L2 and overflow the first-level TLB from about this size.
constexpr size_t worth_a_huge_page = size_t{128} << 10;
// One outsized call should not hold memory for the rest of the thread's life.
constexpr size_t most_kept = size_t{256} << 20;

}  // namespace

ScratchLease::ScratchLease(size_t bytes) : spare_(spare()), arena_(std::exchange(spare_, {})) {
  if (arena_.bytes >= bytes) return;
  arena_ = {};  // Freed first, so that the old and the new need not fit together.
  arena_ = allocate(bytes);
}

ScratchLease::~ScratchLease() {
  if (arena_.bytes <= most_kept) spare_ = std::move(arena_);
}

ScratchLease::Arena& ScratchLease::spare() {
  thread_local Arena arena;
  return arena;
}

ScratchLease::Arena ScratchLease::allocate(size_t bytes) {
  const size_t page = bytes >= worth_a_huge_page ? huge_page : small_page;
  const size_t rounded = (bytes + page - 1) / page * page;
  auto* const memory = static_cast<std::byte*>(std::aligned_alloc(page, rounded));
  if (memory == nullptr) throw std::bad_alloc();
  if (page == huge_page) madvise(memory, rounded, MADV_HUGEPAGE);
  return {std::unique_ptr<std::byte, Free>(memory), rounded};
}

}  // namespace pyonednn
