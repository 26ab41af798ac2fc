#include "jit/long_sums.hpp"

#include <limits>

namespace pyonednn {
namespace {

void add_widened(Emitter& e, const Location& totals, const Location& terms) {
  const bool vex = e.has(Feature::avx);
  const auto total = e.vec();
  const auto term = e.vec();
  e.move(total, e.ptr[totals]);
  vex ? e.vpmovsxdq(term, e.ptr[terms]) : e.pmovsxdq(term, e.ptr[terms]);
  vex ? e.vpaddq(total, total, term) : e.paddq(total, term);
  e.store(totals, total);
}

// Only AVX-512 converts whole vectors of s64, so these take one value at a time.
void s64_to_f64(Emitter& e, const Vec& d, const Gpr& value) {
  e.zero(d);  // The conversion keeps d's upper half, and would wait for it.
  e.has(Feature::avx) ? e.vcvtsi2sd(d, d, value) : e.cvtsi2sd(d, value);
}

void store_quotient_as_f32(Emitter& e, const Location& at, const Vec& a, const Vec& b) {
  const bool vex = e.has(Feature::avx);
  vex ? e.vdivsd(a, a, b) : e.divsd(a, b);
  vex ? e.vcvtsd2ss(a, a, a) : e.cvtsd2ss(a, a);
  vex ? e.vmovd(e.ptr[at], a) : e.movd(e.ptr[at], a);
}

}  // namespace

SumTree::SumTree(Emitter& e, const Gpr& buffer)
    : SumTree(e, buffer, [&e](const Vec& a, const Vec& b) { e.add_f32(a, a, b); }) {}

void SumTree::join(Vecs sums, const Gpr& level) {
  const auto subtree = e_.vec();
  for (size_t i = 0; i < sums.size(); ++i) {
    e_.move(subtree, e_.ptr[level + i * e_.vector_bytes()]);
    join_(sums[i], subtree);
  }
}

// Counts in binary: each carry joins two subtrees of one size.
void SumTree::add(Vecs sums, const Gpr& earlier) {
  const auto level = e_.gpr();
  Xbyak::Label next;
  Xbyak::Label vacant;
  e_.mov(level, buffer_);
  e_.L(next);
  e_.test(earlier, 1);
  e_.jz(vacant);
  join(sums, level);
  e_.add(level, sums.size() * e_.vector_bytes());
  e_.shr(earlier, 1);
  e_.jmp(next);
  e_.L(vacant);
  for (size_t i = 0; i < sums.size(); ++i) e_.store(level + i * e_.vector_bytes(), sums[i]);
}

void SumTree::finish(Vecs sums, const Gpr& earlier) {
  const auto level = e_.gpr();
  Xbyak::Label next;
  Xbyak::Label vacant;
  Xbyak::Label done;
  e_.mov(level, buffer_);
  e_.L(next);
  e_.test(earlier, earlier);
  e_.jz(done);
  e_.test(earlier, 1);
  e_.jz(vacant);
  join(sums, level);
  e_.L(vacant);
  e_.add(level, sums.size() * e_.vector_bytes());
  e_.shr(earlier, 1);
  e_.jmp(next);
  e_.L(done);
}

WideTotals::WideTotals(Emitter& e, const Gpr& buffer, int vectors)
    : e_(e), totals_(buffer), vectors_(vectors) {
  const auto zero = e.vec();
  e.zero(zero);
  for (int half = 0; half < 2 * vectors; ++half) e.store(totals_ + half * e.vector_bytes(), zero);
}

Location WideTotals::narrow(size_t vector) const {
  return totals_ + (2 * vectors_ + static_cast<int>(vector)) * e_.vector_bytes();
}

void WideTotals::add(Vecs terms) {
  const int width = e_.vector_bytes();
  for (size_t i = 0; i < terms.size(); ++i) e_.store(narrow(i), terms[i]);
  for (size_t half = 0; half < 2 * terms.size(); ++half) {
    add_widened(e_, totals_ + half * width, narrow(0) + half * width / 2);
  }
}

void WideTotals::take_means(Vecs values, const Gpr& count, const Source& divisor) {
  const auto registers = e_.vecs(2);
  const Vec wide_total = Emitter::low(registers[0], 16);
  const Vec wide_divisor = Emitter::low(registers[1], 16);
  {
    const auto whole = e_.gpr();
    e_.mov(whole, divisor);
    s64_to_f64(e_, wide_divisor, whole);
  }
  take(values, count, [&](const Location& value, const Gpr& total) {
    s64_to_f64(e_, wide_total, total);
    store_quotient_as_f32(e_, value, wide_total, wide_divisor);
  });
}

void WideTotals::take_sums(Vecs values, const Gpr& count) {
  take(values, count, [&](const Location& value, const Gpr& total) {
    const auto bound = e_.gpr();
    e_.mov(bound, std::numeric_limits<int32_t>::max());
    e_.cmp(total, bound);
    e_.cmovg(total, bound);
    e_.not_(bound);
    e_.cmp(total, bound);
    e_.cmovl(total, bound);
    e_.mov(e_.dword[value], total.cvt32());
  });
}

void WideTotals::take(Vecs values, const Gpr& count, const Narrowing& store) {
  const auto lane = e_.gpr();
  const auto total = e_.gpr();
  const auto excess = e_.gpr();
  for (size_t i = 0; i < values.size(); ++i) e_.store(narrow(i), values[i]);
  e_.mov(lane, 0);
  e_.repeat(std::ssize(values) * e_.lanes(), [&] {
    const Location value = narrow(0) + lane * sizeof(int32_t);
    const auto kept = e_.qword[totals_ + lane * sizeof(int64_t)];
    e_.mov(total, kept);
    e_.mov(kept, 0);
    e_.movsxd(excess, e_.dword[value]);
    e_.imul(excess, count);
    e_.sub(total, excess);
    store(value, total);
    e_.inc(lane);
  });
  for (size_t i = 0; i < values.size(); ++i) e_.move(values[i], e_.ptr[narrow(i)]);
}

}  // namespace pyonednn
