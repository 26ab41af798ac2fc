// Executable pages from mmap and mprotect.
#include "jit/code_memory.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <new>
#include <stdexcept>

namespace pyonednn {
namespace {

void* map_writable(size_t size) {
  void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) throw std::bad_alloc();
  return pages;
}

// Unmaps the pages if it fails.
void make_executable(void* pages, size_t size) {
  if (mprotect(pages, size, PROT_READ | PROT_EXEC) == 0) return;
  const int error = errno;
  munmap(pages, size);
  if (error == ENOMEM) throw std::bad_alloc();
  throw CodeDenied(error, std::generic_category(),
                   "executable memory is denied (by PR_SET_MDWE, SELinux or seccomp): mprotect");
}

}  // namespace

CodeMemory::CodeMemory(std::span<const uint8_t> code) : size_(code.size()) {
  if (code.empty()) throw std::invalid_argument("a kernel has no code");
  pages_ = map_writable(size_);
  std::memcpy(pages_, code.data(), size_);
  make_executable(pages_, size_);
}

CodeMemory::~CodeMemory() { munmap(pages_, size_); }

size_t CodeMemory::mapped_bytes() const {
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  return (size_ + page - 1) / page * page;
}

std::optional<std::string> why_code_is_denied() {
  try {
    void* page = map_writable(1);  // Never touched, which makes this cheap.
    make_executable(page, 1);
    munmap(page, 1);
    return std::nullopt;
  } catch (const CodeDenied& denial) {
    return denial.what();
  }
}

}  // namespace pyonednn
