// The frame of every kernel, `void kernel(const int64_t* words)`: its argument words, registers,
// constants and loops. Vector arithmetic is the Emitter's job.
//
// Code is assembled in ordinary memory and is position independent, so generating it needs neither
// executable pages nor the CPU that it targets.
#pragma once

#include <xbyak/xbyak.h>

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "base/isa.hpp"
#include "jit/register_pool.hpp"

namespace pyonednn {

using Gpr = Xbyak::Reg64;
using Vec = Xbyak::Xmm;  // of any width
using Location = Xbyak::RegExp;
using Words = std::vector<std::string>;
using Code = std::vector<uint8_t>;

// A register, a constant, or memory at any address.
using Source = Xbyak::Operand;

// The pieces of a `sweep` that takes single steps.
inline constexpr std::array one_by_one{1};

class Assembler : public Xbyak::CodeGenerator {
 public:
  Assembler(IsaFeatures isa, Words words);

  // Emits the return and the constants.
  Code finish();

  bool has(Feature feature) const { return includes(isa_, feature); }
  int vector_bytes() const;
  int lanes() const { return vector_bytes() / 4; }
  int vectors_for(int elements) const { return (elements + lanes() - 1) / lanes(); }

  Scoped<Gpr> gpr();
  Scoped<Vec> vec();
  Scoped<Xbyak::Opmask> opmask();
  std::vector<Scoped<Vec>> vecs(int count);
  int free_vecs() const { return vecs_.available(); }
  // The narrowest form of a register that holds `bytes`.
  static Vec low(const Vec& vector, int bytes);

  Xbyak::Address argument(const std::string& name) const;
  Scoped<Gpr> load_argument(const std::string& name);

  Xbyak::Address constant(std::span<const std::byte> data);
  // Every lane holds the value.
  Xbyak::Address splat_bits(uint32_t bits);
  Xbyak::Address splat(float value);

  // Runs the body `count` times; a count below 1 skips it.
  void repeat(const Source& count, const std::function<void()>& body);
  void repeat(int64_t count, const std::function<void()>& body);
  // Advances `position` to `end`, taking each of `pieces` in turn for as long as it fits.
  void sweep(const Gpr& position, const Source& end, std::span<const int> pieces,
             const std::function<void(int piece)>& body);
  // Lends the body `bytes` of stack, aligned to a cache line.
  void with_stack(int bytes, const std::function<void(const Gpr& buffer)>& body);
  // Makes the body callable at `entry`. It preserves the general registers that it borrows, and
  // expects no vector register to be in use beyond those that are now.
  void subroutine(Xbyak::Label& entry, const std::function<void()>& body);
  // Calls the routine of that name, which the body makes at the first call. Nothing is saved, so
  // the name must tell apart all that its registers depend on.
  void call_routine(const std::string& name, const std::function<void()>& body);

 private:
  void count_down(const Gpr& counter, const std::function<void()>& body);

  IsaFeatures isa_;
  Words words_;
  RegisterPool gprs_;
  RegisterPool vecs_;
  RegisterPool opmasks_;
  Xbyak::Label constants_label_;
  std::vector<std::byte> constants_;
  std::map<std::string, int> constant_offsets_;
  std::map<std::string, Xbyak::Label> routines_;
};

}  // namespace pyonednn
