// Which CPU this process runs on, what it can run, and how large its caches are.
#pragma once

#include <cstdint>
#include <string>

#include "base/isa.hpp"

namespace pyonednn {

struct CpuInfo {
  IsaFeatures features = 0;  // Those that CPUID and XCR0 both allow.
  std::string name;
  std::string vendor;  // "AMD", "Intel" or ""
  int family = 0;      // With their extended fields, as /proc/cpuinfo shows them.
  int model = 0;
  int64_t l1 = 0;  // Bytes in one data cache of each level; 0 where the CPU does not say.
  int64_t l2 = 0;
  int64_t l3 = 0;
};

// All zeros off x86-64. AMX counts as present whether or not Linux has granted it yet.
CpuInfo detect_cpu();

}  // namespace pyonednn
