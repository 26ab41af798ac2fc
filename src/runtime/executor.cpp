// The schedule interpreter: one per running thread, with its variables on that thread's stack.
#include "runtime/executor.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <type_traits>

#include "runtime/float_mode.hpp"
#include "runtime/tape.hpp"
#include "runtime/thread_pool.hpp"

namespace pyonednn {
namespace {

using Kernels = std::span<const Kernel>;

// Modulo 2^64: far into the padding, an address's terms may overflow although their sum does not.
int64_t add_product(int64_t sum, int64_t factor, int64_t value) {
  return static_cast<int64_t>(static_cast<uint64_t>(sum) +
                              static_cast<uint64_t>(factor) * static_cast<uint64_t>(value));
}

int64_t as_word(const void* address) { return reinterpret_cast<intptr_t>(address); }

// `Callee` is Kernels or Invoker.
template <class Callee>
class Interpreter {
 public:
  Interpreter(const Schedule& schedule, const Callee& callee, const Addresses& addresses)
      : schedule_(schedule), callee_(callee), sizes_(addresses.sizes) {
    variables_[thread_variable] = 0;
    variables_[unit_variable] = 1;
    for (const Buffer& buffer : addresses.buffers)
      variables_[buffer.variable] = as_word(addresses.arguments[buffer.argument]);
    for (const ScratchRegion& region : schedule.regions)
      variables_[region.variable] = as_word(addresses.of(region));
    for (const Constant& constant : schedule.constants)
      variables_[constant.variable] = as_word(constant.lines.data());
  }

  void run(const std::vector<Node>& nodes) {
    for (const Node& node : nodes)
      std::visit([this](const auto& action) { this->step(action); }, node.action);
  }

 private:
  // A thread's own copy of the variables, for its share of a parallel loop.
  Interpreter(const Interpreter& parent, int thread)
      : schedule_(parent.schedule_), callee_(parent.callee_), sizes_(parent.sizes_) {
    std::memcpy(variables_.data(), parent.variables_.data(), schedule_.variables * sizeof(int64_t));
    variables_[thread_variable] = thread;
    variables_[unit_variable] = 1;
  }

  int64_t evaluate(const Expr& expr) const {
    int64_t sum = expr.constant;
    for (const Expr::Term& term : expr.terms)
      sum = add_product(sum, term.factor.in(sizes_), variables_[term.variable]);
    return sum;
  }

  int64_t clamp(int64_t value, const Expr& lo, const Expr& hi) const {
    return std::min(std::max(value, evaluate(lo)), evaluate(hi));
  }

  void step(const Let& let) {
    const int64_t quotient = floor_divide(evaluate(let.value), let.divisor.in(sizes_));
    variables_[let.variable] = clamp(quotient, let.lo, let.hi);
  }

  void step(const Read& read) {
    int32_t word = 0;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): a schedule computes addresses as integers.
    std::memcpy(&word, reinterpret_cast<const void*>(evaluate(read.address)), sizeof word);
    variables_[read.variable] = clamp(word, read.lo, read.hi);
  }

  void step(const Call& call) {
    std::ranges::copy(call.constants, words_.begin());
    for (const Call::Term& term : call.terms)
      words_[term.word] =
          add_product(words_[term.word], term.factor.in(sizes_), variables_[term.variable]);
    if constexpr (native) {
      callee_[call.kernel](words_.data());
    } else {
      callee_(call.kernel, std::span(words_.data(), call.constants.size()),
              static_cast<int>(variables_[thread_variable]));
    }
  }

  void step(const Loop& loop) {
    const int64_t count = evaluate(loop.count);
    const auto threads = static_cast<int>(std::clamp<int64_t>(count, 1, schedule_.threads));
    if (!loop.parallel || threads == 1) {
      for (int64_t index = 0; index < count; ++index) iterate(loop, index);
    } else if constexpr (native) {
      parallel_for(count, threads, [this, &loop](int thread, Tasks& tasks) {
        const DefaultFloatMode float_mode;
        Interpreter own(*this, thread);
        while (const auto index = tasks.next()) own.iterate(loop, *index);
      });
    } else {
      for (int64_t index = 0; index < count; ++index)
        Interpreter(*this, static_cast<int>(index % threads)).iterate(loop, index);
    }
  }

  void iterate(const Loop& loop, int64_t index) {
    variables_[loop.variable] = index;
    run(loop.body);
  }

  static constexpr bool native = std::is_same_v<Callee, Kernels>;

  const Schedule& schedule_;
  const Callee& callee_;
  SizeValues sizes_;
  // Left uninitialised for speed: a schedule sets each variable before it uses it.
  alignas(cache_line) std::array<int64_t, max_words> words_;
  std::array<int64_t, max_variables + 1> variables_;
};

template <class Callee>
void interpret(const Schedule& schedule, Part part, const Addresses& addresses,
               const Callee& callee) {
  const DefaultFloatMode float_mode;
  Interpreter<Callee> interpreter(schedule, callee, addresses);
  if (part != Part::nodes) interpreter.run(schedule.setup);
  if (part != Part::setup) interpreter.run(schedule.nodes);
}

}  // namespace

void execute(const Schedule& schedule, Part part, const Addresses& addresses, Kernels kernels) {
  interpret(schedule, part, addresses, kernels);
}

void execute(const Schedule& schedule, Part part, const Addresses& addresses,
             const Invoker& invoker) {
  interpret(schedule, part, addresses, invoker);
}

}  // namespace pyonednn
