#include "jit/bytes.hpp"

namespace pyonednn {

void max_bytes(Emitter& e, const Vec& d, const Elements& elements) {
  const bool vex = e.has(Feature::avx);
  const auto raise_to = [&](const Source& other) {
    if (elements.type == DataType::u8) {
      vex ? e.vpmaxub(d, d, other) : e.pmaxub(d, other);
    } else {
      vex ? e.vpmaxsb(d, d, other) : e.pmaxsb(d, other);
    }
  };
  // SSE would want the memory aligned.
  if (vex && elements.adjacent && elements.count == e.vector_bytes()) {
    return raise_to(e.ptr[elements.at(0)]);
  }
  const auto loaded = e.vec();
  load_raw(e, loaded, elements);
  raise_to(loaded);
}

void limit_bytes(Emitter& e, const Vec& v, const Source& bound) {
  e.has(Feature::avx) ? e.vpminub(v, v, bound) : e.pminub(v, bound);
}

void mark_unsafe_pairs(Emitter& e, const Vec& d, const Vec& weights) {
  require(!e.has(Feature::avx512), "AVX-512 compares into masks");
  const bool vex = e.has(Feature::avx);
  const auto limit = e.splat_bits(0x00800080);
  e.move(d, e.splat_bits(0x01010101));
  vex ? e.vpmaddubsw(d, d, weights) : e.pmaddubsw(d, weights);
  vex ? e.vpabsw(d, d) : e.pabsw(d, d);
  vex ? e.vpcmpgtw(d, d, limit) : e.pcmpgtw(d, limit);
}

void jump_if_any(Emitter& e, const Vec& v, const Source& bits, const Xbyak::Label& target) {
  require(!e.has(Feature::avx512), "AVX-512 tests into masks");
  e.has(Feature::avx) ? e.vptest(v, bits) : e.ptest(v, bits);
  e.jnz(target);
}

}  // namespace pyonednn
