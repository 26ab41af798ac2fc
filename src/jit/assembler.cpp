#include "jit/assembler.hpp"

#include <algorithm>
#include <array>
#include <ranges>

namespace pyonednn {
namespace {

using Xbyak::Operand;

constexpr int cache_line = 64;
constexpr int stack_probe_step = 2048;
constexpr int gpr_count = 16;
constexpr size_t first_capacity = 16384;
constexpr std::array callee_saved{Operand::RBX, Operand::RBP, Operand::R12,
                                  Operand::R13, Operand::R14, Operand::R15};
constexpr uint32_t usable_gprs = 0xffffU & ~(1U << Operand::RSP | 1U << Operand::RDI);
constexpr uint32_t usable_opmasks = 0xfe;  // k0 cannot predicate

// Xbyak's own allocator would make the buffer writable and executable.
struct DataAllocator : Xbyak::Allocator {
  bool useProtect() const override { return false; }
};

DataAllocator* data_allocator() {
  static DataAllocator allocator;
  return &allocator;
}

}  // namespace

Assembler::Assembler(IsaFeatures isa, Words words)
    : Xbyak::CodeGenerator(first_capacity, Xbyak::AutoGrow, data_allocator()),
      isa_(isa),
      words_(std::move(words)),
      gprs_(usable_gprs),
      vecs_(includes(isa, Feature::avx512) ? 0xffffffffU : 0xffffU),
      opmasks_(usable_opmasks) {
  setDefaultJmpNEAR(true);
  for (const int index : callee_saved) push(Gpr(index));
}

Code Assembler::finish() {
  if (has(Feature::avx)) vzeroupper();
  for (const int index : std::views::reverse(callee_saved)) pop(Gpr(index));
  ret();
  while (getSize() % cache_line != 0) int3();
  L(constants_label_);
  for (const std::byte value : constants_) db(std::to_integer<int>(value));
  ready();
  return {getCode(), getCode() + getSize()};
}

// AVX has no 256-bit integer instructions, which every kernel needs somewhere.
int Assembler::vector_bytes() const {
  if (has(Feature::avx512)) return 64;
  return has(Feature::avx2) ? 32 : 16;
}

Scoped<Gpr> Assembler::gpr() { return {Gpr(gprs_.take()), gprs_}; }

Scoped<Vec> Assembler::vec() { return {low(Vec(vecs_.take()), vector_bytes()), vecs_}; }

Scoped<Xbyak::Opmask> Assembler::opmask() { return {Xbyak::Opmask(opmasks_.take()), opmasks_}; }

std::vector<Scoped<Vec>> Assembler::vecs(int count) {
  std::vector<Scoped<Vec>> taken;
  taken.reserve(count);
  for (int i = 0; i < count; ++i) taken.push_back(vec());
  return taken;
}

Vec Assembler::low(const Vec& vector, int bytes) {
  if (bytes > 32) return Vec(vector.getIdx(), Operand::ZMM, 512);
  if (bytes > 16) return Vec(vector.getIdx(), Operand::YMM, 256);
  return Vec(vector.getIdx());
}

Xbyak::Address Assembler::argument(const std::string& name) const {
  const auto found = std::ranges::find(words_, name);
  if (found == words_.end()) throw std::logic_error("no argument word is called " + name);
  return qword[rdi + sizeof(int64_t) * (found - words_.begin())];
}

Scoped<Gpr> Assembler::load_argument(const std::string& name) {
  auto value = gpr();
  mov(value, argument(name));
  return value;
}

Xbyak::Address Assembler::constant(std::span<const std::byte> data) {
  const std::string key(reinterpret_cast<const char*>(data.data()), data.size());
  const auto [entry, is_new] = constant_offsets_.emplace(key, constants_.size());
  if (is_new) {
    constants_.insert(constants_.end(), data.begin(), data.end());
    while (constants_.size() % vector_bytes() != 0) constants_.emplace_back();
  }
  return ptr[rip + constants_label_ + entry->second];
}

Xbyak::Address Assembler::splat_bits(uint32_t bits) {
  const std::vector<uint32_t> values(lanes(), bits);
  return constant(std::as_bytes(std::span(values)));
}

Xbyak::Address Assembler::splat(float value) { return splat_bits(std::bit_cast<uint32_t>(value)); }

void Assembler::count_down(const Gpr& counter, const std::function<void()>& body) {
  Xbyak::Label again;
  L(again);
  body();
  dec(counter);
  jnz(again);
}

void Assembler::repeat(const Source& count, const std::function<void()>& body) {
  const auto counter = gpr();
  Xbyak::Label done;
  mov(counter, count);
  test(counter, counter);
  jle(done);
  count_down(counter, body);
  L(done);
}

void Assembler::repeat(int64_t count, const std::function<void()>& body) {
  if (count == 1) body();
  if (count <= 1) return;
  const auto counter = gpr();
  mov(counter, count);
  count_down(counter, body);
}

void Assembler::sweep(const Gpr& position, const Source& end, std::span<const int> pieces,
                      const std::function<void(int)>& body) {
  for (const int piece : pieces) {
    require(piece > 0, "a piece is not empty");
    const auto compare_reach = [&] {
      const auto reach = gpr();
      lea(reach, ptr[position + piece]);
      cmp(reach, end);
    };
    Xbyak::Label again;
    Xbyak::Label done;
    compare_reach();
    jg(done);
    L(again);
    body(piece);
    add(position, piece);
    compare_reach();
    jle(again);
    L(done);
  }
}

void Assembler::with_stack(int bytes, const std::function<void(const Gpr&)>& body) {
  const auto buffer = gpr();
  // Touching each page on the way down means that none can jump the stack's guard page.
  for (int left = bytes + cache_line; left > 0; left -= stack_probe_step) {
    sub(rsp, std::min(left, stack_probe_step));
    if (left > stack_probe_step) mov(qword[rsp], buffer);
  }
  lea(buffer, ptr[rsp + (cache_line - 1)]);
  and_(buffer, -cache_line);
  body(buffer);
  add(rsp, bytes + cache_line);
}

void Assembler::subroutine(Xbyak::Label& entry, const std::function<void()>& body) {
  Xbyak::Label start;
  Xbyak::Label behind;
  jmp(behind);
  L(start);
  body();
  std::vector<Gpr> borrowed;
  for (int index = 0; index < gpr_count; ++index) {
    if (gprs_.was_borrowed(index)) borrowed.emplace_back(index);
  }
  for (const Gpr& saved : std::views::reverse(borrowed)) pop(saved);
  ret();
  L(entry);
  for (const Gpr& saved : borrowed) push(saved);
  jmp(start);
  L(behind);
}

void Assembler::call_routine(const std::string& name, const std::function<void()>& body) {
  const auto [routine, is_new] = routines_.try_emplace(name);
  if (is_new) {
    Xbyak::Label behind;
    jmp(behind);
    L(routine->second);
    body();
    ret();
    L(behind);
  }
  call(routine->second);
}

}  // namespace pyonednn
