// An instruction set as a set of features, with oneDNN's bits. base/isa.py names the sets.
#pragma once

#include <cstdint>

namespace pyonednn {

using IsaFeatures = uint32_t;

enum class Feature : uint16_t {
  sse41 = 0x1,
  avx = 0x2,
  avx2 = 0x4,  // with FMA and F16C
  avx_vnni = 0x8,
  avx_ne_convert = 0x10,  // with AVX-VNNI-INT8
  avx512 = 0x20,          // F, DQ, BW and VL
  avx512_vnni = 0x40,
  avx512_bf16 = 0x80,
  avx512_fp16 = 0x100,
  amx = 0xe00,           // tiles, int8 and bf16
  avx512_vbmi = 0x1000,  // in none of oneDNN's sets, so it is used wherever the CPU has it
};

constexpr bool includes(IsaFeatures isa, Feature feature) {
  const auto bits = static_cast<IsaFeatures>(feature);
  return (isa & bits) == bits;
}

}  // namespace pyonednn
