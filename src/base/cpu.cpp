// CPUID and XCR0, decoded as in Intel's SDM (volume 2A) and AMD's APM (volume 3, appendix E).
#include "base/cpu.hpp"

#ifdef __x86_64__

#include <cpuid.h>

#include <array>
#include <cstring>

namespace pyonednn {
namespace {

struct Leaf {
  uint32_t eax = 0, ebx = 0, ecx = 0, edx = 0;
};

// A leaf that the CPU does not have reads as zeros.
Leaf cpuid(uint32_t leaf, uint32_t subleaf = 0) {
  Leaf out;
  __get_cpuid_count(leaf, subleaf, &out.eax, &out.ebx, &out.ecx, &out.edx);
  return out;
}

template <class... Bits>
bool has(uint32_t word, Bits... bits) {
  return (((word >> bits) & 1) && ...);
}

uint32_t field(uint32_t word, int first_bit, int width) {
  return (word >> first_bit) & ((1U << width) - 1);
}

// Which registers the operating system saves across a context switch.
uint32_t read_xcr0() {
  uint32_t low = 0;
  asm volatile("xgetbv" : "=a"(low) : "c"(0) : "edx");
  return low;
}

// A feature counts only with all that it builds on.
IsaFeatures detect_features() {
  const Leaf basic = cpuid(1);
  const Leaf extended = cpuid(7);
  const Leaf newer = extended.eax >= 1 ? cpuid(7, 1) : Leaf{};
  const uint32_t xcr0 = has(basic.ecx, 27) ? read_xcr0() : 0;  // OSXSAVE

  const bool sse41 = has(basic.ecx, 19);
  const bool avx = sse41 && has(basic.ecx, 28) && has(xcr0, 1, 2);
  const bool avx2 = avx && has(extended.ebx, 5) && has(basic.ecx, 12, 29);  // FMA, F16C
  const bool avx2_vnni = avx2 && has(newer.eax, 4);
  const bool avx2_vnni_2 = avx2_vnni && has(newer.edx, 4, 5);  // VNNI-INT8, NE-CONVERT
  const bool avx512 =
      avx2 && has(extended.ebx, 16, 17, 30, 31) && has(xcr0, 5, 6, 7);  // F, DQ, BW, VL
  const bool vnni = avx512 && has(extended.ecx, 11);
  const bool bf16 = vnni && has(newer.eax, 5);
  const bool fp16 = bf16 && avx2_vnni && has(extended.edx, 23);
  const bool amx = fp16 && has(extended.edx, 22, 24, 25) && has(xcr0, 17, 18);  // BF16, TILE, INT8

  const auto bits = [](bool present, Feature feature) {
    return present ? static_cast<IsaFeatures>(feature) : 0;
  };
  return bits(sse41, Feature::sse41) | bits(avx, Feature::avx) | bits(avx2, Feature::avx2) |
         bits(avx2_vnni, Feature::avx_vnni) | bits(avx2_vnni_2, Feature::avx_ne_convert) |
         bits(avx512, Feature::avx512) | bits(vnni, Feature::avx512_vnni) |
         bits(bf16, Feature::avx512_bf16) | bits(fp16, Feature::avx512_fp16) |
         bits(amx, Feature::amx);
}

std::string detect_name() {
  const std::array leaves{cpuid(0x80000002), cpuid(0x80000003), cpuid(0x80000004)};
  std::array<char, sizeof leaves + 1> text{};
  std::memcpy(text.data(), leaves.data(), sizeof leaves);
  std::string name = text.data();
  name.erase(name.find_last_not_of(' ') + 1);
  name.erase(0, name.find_first_not_of(' '));
  return name;
}

// Intel's leaf 4 and AMD's 0x8000001D list the caches in one format.
int64_t listed_cache_bytes(uint32_t leaf, uint32_t level) {
  constexpr uint32_t end_of_list = 0, instruction_cache = 2, most_caches = 16;
  for (uint32_t index = 0; index < most_caches; ++index) {
    const Leaf cache = cpuid(leaf, index);
    const uint32_t type = field(cache.eax, 0, 5);
    if (type == end_of_list) break;
    if (type == instruction_cache || field(cache.eax, 5, 3) != level) continue;
    const int64_t ways = field(cache.ebx, 22, 10) + 1;
    const int64_t partitions = field(cache.ebx, 12, 10) + 1;
    const int64_t line_bytes = field(cache.ebx, 0, 12) + 1;
    return ways * partitions * line_bytes * (int64_t{cache.ecx} + 1);
  }
  return 0;
}

int64_t cache_bytes(uint32_t level) {
  if (const int64_t bytes = listed_cache_bytes(4, level)) return bytes;
  if (const int64_t bytes = listed_cache_bytes(0x8000001D, level)) return bytes;
  // AMD's older leaves are all that some hypervisors pass on.
  constexpr int64_t kib = 1024;
  if (level == 1) return field(cpuid(0x80000005).ecx, 24, 8) * kib;
  if (level == 2) return field(cpuid(0x80000006).ecx, 16, 16) * kib;
  return field(cpuid(0x80000006).edx, 18, 14) * (512 * kib);
}

}  // namespace

CpuInfo detect_cpu() {
  return {detect_features(), detect_name(), cache_bytes(1), cache_bytes(2), cache_bytes(3)};
}

}  // namespace pyonednn

#else

pyonednn::CpuInfo pyonednn::detect_cpu() { return {}; }

#endif
