// The request, as in Linux's Documentation/arch/x86/xstate.rst.
#include "base/amx_permission.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

namespace pyonednn {
namespace {

// Gives errno, or 0.
int request_tile_data() {
#ifdef __x86_64__
  constexpr int request_permission = 0x1023;  // ARCH_REQ_XCOMP_PERM
  constexpr int tile_data = 18;               // its bit in XCR0
  return syscall(SYS_arch_prctl, request_permission, tile_data) == 0 ? 0 : errno;
#else
  return ENOSYS;
#endif
}

}  // namespace

std::optional<std::string> why_amx_is_denied() {
  static const int error = request_tile_data();
  if (error == 0) return std::nullopt;
  return "Linux refused permission to use AMX: " +
         (error == ENOSPC ? "a thread's alternate signal stack is too small for the tiles"
                          : std::generic_category().message(error));
}

}  // namespace pyonednn
