// Xbyak identifies the CPU and its features. It does not read the name, and its version 6.68 knows
// only Intel's caches, so those are decoded here: see Intel's SDM (volume 2A) and AMD's APM (volume
// 3, appendix E).
#include "base/cpu.hpp"

#ifdef __x86_64__

#include <cpuid.h>
#include <xbyak/xbyak_util.h>

#include <array>
#include <cstring>

namespace pyonednn {
namespace {

using Xbyak::util::Cpu;

struct Leaf {
  uint32_t eax = 0, ebx = 0, ecx = 0, edx = 0;
};

// A leaf that the CPU does not have reads as zeros.
Leaf cpuid(uint32_t leaf, uint32_t subleaf = 0) {
  Leaf out;
  __get_cpuid_count(leaf, subleaf, &out.eax, &out.ebx, &out.ecx, &out.edx);
  return out;
}

uint32_t field(uint32_t word, int first_bit, int width) {
  return (word >> first_bit) & ((1U << width) - 1);
}

// Xbyak asks whether the operating system saves the vector registers, but not the tiles.
bool saves_tiles() {
  constexpr uint64_t tile_state = uint64_t{3} << 17;
  return (Cpu::getXfeature() & tile_state) == tile_state;
}

// A feature counts only with all that it builds on.
IsaFeatures features_of(const Cpu& cpu) {
  const bool sse41 = cpu.has(Cpu::tSSE41);
  const bool avx = sse41 && cpu.has(Cpu::tAVX);
  const bool avx2 = avx && cpu.has(Cpu::tAVX2 | Cpu::tFMA | Cpu::tF16C);
  const bool avx2_vnni = avx2 && cpu.has(Cpu::tAVX_VNNI);
  const bool avx2_vnni_2 = avx2_vnni && cpu.has(Cpu::tAVX_VNNI_INT8 | Cpu::tAVX_NE_CONVERT);
  const bool avx512 =
      avx2 && cpu.has(Cpu::tAVX512F | Cpu::tAVX512DQ | Cpu::tAVX512BW | Cpu::tAVX512VL);
  const bool vnni = avx512 && cpu.has(Cpu::tAVX512_VNNI);
  const bool vbmi = vnni && cpu.has(Cpu::tAVX512_VBMI);
  const bool bf16 = vnni && cpu.has(Cpu::tAVX512_BF16);
  const bool fp16 = bf16 && avx2_vnni && cpu.has(Cpu::tAVX512_FP16);
  const bool amx =
      fp16 && cpu.has(Cpu::tAMX_TILE | Cpu::tAMX_INT8 | Cpu::tAMX_BF16) && saves_tiles();

  const auto bits = [](bool present, Feature feature) {
    return present ? static_cast<IsaFeatures>(feature) : 0;
  };
  return bits(sse41, Feature::sse41) | bits(avx, Feature::avx) | bits(avx2, Feature::avx2) |
         bits(avx2_vnni, Feature::avx_vnni) | bits(avx2_vnni_2, Feature::avx_ne_convert) |
         bits(avx512, Feature::avx512) | bits(vnni, Feature::avx512_vnni) |
         bits(bf16, Feature::avx512_bf16) | bits(fp16, Feature::avx512_fp16) |
         bits(amx, Feature::amx) | bits(vbmi, Feature::avx512_vbmi);
}

std::string vendor_of(const Cpu& cpu) {
  if (cpu.has(Cpu::tAMD)) return "AMD";
  return cpu.has(Cpu::tINTEL) ? "Intel" : "";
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
  const Cpu cpu;
  return {.features = features_of(cpu),
          .name = detect_name(),
          .vendor = vendor_of(cpu),
          .family = cpu.displayFamily,
          .model = cpu.displayModel,
          .l1 = cache_bytes(1),
          .l2 = cache_bytes(2),
          .l3 = cache_bytes(3)};
}

}  // namespace pyonednn

#else

pyonednn::CpuInfo pyonednn::detect_cpu() { return {}; }

#endif
