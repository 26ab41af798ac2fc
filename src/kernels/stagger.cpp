#include "kernels/stagger.hpp"

#include "jit/bytes.hpp"

namespace pyonednn {
namespace {

constexpr uint32_t first_pair = 0x0000ffff;
constexpr uint32_t both_pairs = 0xffffffff;
constexpr uint32_t odd_bytes = 0xff00ff00;
constexpr int partners_tried = 128;

// A segment's weights first move to the back of its room. Each term takes what it safely can from
// there, and leaves zeros. The terms fill the room from the front, and never catch up.
class StaggerGenerator {
 public:
  explicit StaggerGenerator(const StaggerConf& conf)
      : conf_(conf),
        layout_(conf.layout),
        e_(conf.isa, StaggerConf::words()),
        back_((layout_.capacity() - layout_.terms) * layout_.term_bytes),
        segment_(e_.load_argument("weights")),
        start_(e_.gpr()),
        front_(e_.gpr()),
        source_(e_.gpr()),
        down_(e_.vec()),
        up_(e_.vec()) {
    require(layout_.term_bytes % e_.vector_bytes() == 0, "a term is whole vectors");
    require(layout_.terms <= StaggeredSegment::most_terms, "every offset fits the list");
    for (int panel = 0; panel < conf.panels; ++panel) {
      for (int offset = 0; offset < layout_.term_bytes; offset += e_.vector_bytes()) {
        parts_.push_back({panel * conf.panel_bytes + offset, e_.vec()});
      }
    }
  }

  Code generate() {
    e_.repeat(e_.argument("segments"), [&] {
      move_to_back();
      stagger();
      if (layout_.has_couples()) couple();
      e_.add(segment_, layout_.bytes());
    });
    return e_.finish();
  }

 private:
  // One register's share of a term.
  struct Part {
    int offset;
    Scoped<Vec> weights;
  };

  void move_to_back() {
    e_.mov(front_, segment_);
    e_.repeat(layout_.terms, [&] {
      for (const auto& [offset, weights] : parts_) {
        e_.move(weights, e_.ptr[front_ + offset]);
        e_.store(front_ + (back_ + offset), weights);
      }
      e_.add(front_, layout_.term_bytes);
    });
  }

  void stagger() {
    const int channels = 4 * layout_.terms;
    const auto count = e_.gpr();
    const auto unfinished = e_.gpr();  // the first channel that has weights left
    e_.mov(front_, segment_);
    e_.xor_(count, count);
    e_.xor_(unfinished, unfinished);
    Xbyak::Label again;
    e_.L(again);
    e_.mov(start_, channels - 4);
    e_.cmp(unfinished, start_);
    e_.cmovl(start_, unfinished);
    load_term();
    write_to_each_panel(listed(count), start_.cvt16());
    take_term(unfinished);
    e_.inc(count);
    e_.cmp(unfinished, channels);
    e_.jl(again);
    e_.sub(count, layout_.terms);
    write_to_each_panel(segment_ + layout_.added_offset(), count.cvt32());
  }

  // The four channels from `start_` on, or from one earlier if that parts an unsafe first pair.
  void load_term() {
    const auto unsafe = e_.vec();
    Xbyak::Label earlier;
    Xbyak::Label done;
    e_.inc(start_);
    e_.L(earlier);
    e_.dec(start_);
    locate_start();
    for (const auto& [offset, weights] : parts_) {
      const auto next = e_.vec();
      e_.move(weights, e_.ptr[source_ + offset]);
      e_.move(next, e_.ptr[source_ + (offset + layout_.term_bytes)]);
      e_.shift_right(weights, weights, down_);
      e_.shift_left(next, next, up_);
      e_.or_bits(weights, weights, next);
    }
    e_.test(start_, start_);
    e_.jz(done);
    for (const Part& part : parts_) {
      mark_unsafe_pairs(e_, unsafe, part.weights);
      jump_if_any(e_, unsafe, e_.splat_bits(first_pair), earlier);
    }
    e_.L(done);
  }

  // A term straddles two of the vectors at the back: the top of one, and the bottom of the next.
  void locate_start() {
    const auto bits = e_.gpr();
    e_.mov(source_, start_);
    e_.shr(source_, 2);
    e_.imul(source_, source_, layout_.term_bytes);
    e_.lea(source_, e_.ptr[segment_ + source_ + back_]);
    e_.imul(bits, start_, 8);
    e_.and_(bits, 31);
    e_.shift_count(down_, bits);
    e_.neg(bits);
    e_.add(bits, 32);
    e_.shift_count(up_, bits);
  }

  // Lanes whose pair is unsafe leave its odd weight for the next term.
  void take_term(const Gpr& unfinished) {
    const auto all_left = e_.vec();
    e_.zero(all_left);
    for (const auto& [offset, weights] : parts_) {
      const auto left = e_.vec();
      mark_unsafe_pairs(e_, left, weights);
      e_.and_bits(left, left, e_.splat_bits(odd_bytes));
      e_.and_bits(left, left, weights);
      e_.or_bits(all_left, all_left, left);
      e_.xor_bits(weights, weights, left);
      e_.shift_left(left, weights, down_);
      erase(source_ + offset, left);
      e_.shift_right(left, weights, up_);
      erase(source_ + (offset + layout_.term_bytes), left);
      e_.store(front_ + offset, weights);
    }
    e_.add(front_, layout_.term_bytes);

    Xbyak::Label found;
    e_.lea(unfinished, e_.ptr[start_ + 1]);
    jump_if_any(e_, all_left, e_.splat_bits(first_pair), found);
    e_.add(unfinished, 2);
    jump_if_any(e_, all_left, e_.splat_bits(both_pairs), found);
    e_.inc(unfinished);
    e_.L(found);
  }

  // The first open term takes a partner from among the next ones, or else goes to the back.
  void couple() {
    const auto first = e_.gpr();
    const auto partner = e_.gpr();
    const auto end = e_.gpr();  // of the open terms
    Xbyak::Label next_term;
    Xbyak::Label next_partner;
    Xbyak::Label single;
    Xbyak::Label done;
    e_.xor_(first, first);
    e_.mov(end.cvt32(), e_.dword[segment_ + layout_.added_offset()]);
    e_.cmp(end, layout_.terms / 2);  // Weights that large would search long, and in vain.
    e_.jg(done);
    e_.add(end, layout_.terms);
    e_.L(next_term);
    e_.cmp(first, end);
    e_.jge(done);
    e_.mov(partner, first);
    e_.L(next_partner);
    e_.inc(partner);
    e_.cmp(partner, end);
    e_.jge(single);
    e_.lea(start_, e_.ptr[first + partners_tried]);
    e_.cmp(partner, start_);
    e_.jg(single);
    jump_if_unsafe(first, partner, next_partner);
    e_.inc(first);
    swap_terms(first, partner);
    e_.inc(first);
    e_.jmp(next_term);
    e_.L(single);
    e_.dec(end);
    swap_terms(first, end);
    e_.jmp(next_term);
    e_.L(done);
    e_.shr(first, 1);
    write_to_each_panel(segment_ + layout_.couples_offset(), first.cvt32());
  }

  // Points `front_` and `source_` at two terms.
  void locate_terms(const Gpr& i, const Gpr& j) {
    for (const auto& [address, index] : {std::pair<Gpr, Gpr>{front_, i}, {source_, j}}) {
      e_.imul(address, index, layout_.term_bytes);
      e_.add(address, segment_);
    }
  }

  void jump_if_unsafe(const Gpr& i, const Gpr& j, const Xbyak::Label& target) {
    const auto unsafe = e_.vec();
    locate_terms(i, j);
    e_.zero(unsafe);
    for (const Part& part : parts_) {
      mark_unsafe_couples(e_, unsafe, front_ + part.offset, source_ + part.offset);
    }
    jump_if_any(e_, unsafe, e_.splat_bits(both_pairs), target);
  }

  void swap_terms(const Gpr& i, const Gpr& j) {
    const auto other = e_.vec();
    locate_terms(i, j);
    for (const auto& [offset, weights] : parts_) {
      e_.move(weights, e_.ptr[front_ + offset]);
      e_.move(other, e_.ptr[source_ + offset]);
      e_.store(front_ + offset, other);
      e_.store(source_ + offset, weights);
    }
    e_.movzx(front_.cvt32(), e_.word[listed(i)]);
    e_.movzx(source_.cvt32(), e_.word[listed(j)]);
    write_to_each_panel(listed(i), source_.cvt16());
    write_to_each_panel(listed(j), front_.cvt16());
  }

  // Where a term's offset is kept.
  Location listed(const Gpr& term) const {
    return segment_ + term * sizeof(StaggeredSegment::Offset) + layout_.list_offset();
  }

  void erase(const Location& at, const Vec& taken) {
    const auto rest = e_.vec();
    e_.move(rest, e_.ptr[at]);
    e_.xor_bits(rest, rest, taken);
    e_.store(at, rest);
  }

  void write_to_each_panel(const Location& at, const Xbyak::Reg& value) {
    for (int panel = 0; panel < conf_.panels; ++panel) {
      e_.mov(e_.ptr[at + panel * conf_.panel_bytes], value);
    }
  }

  const StaggerConf& conf_;
  const StaggeredSegment& layout_;
  Emitter e_;
  int back_;
  Scoped<Gpr> segment_;
  Scoped<Gpr> start_;  // the term's first channel
  Scoped<Gpr> front_;
  Scoped<Gpr> source_;
  Scoped<Vec> down_;
  Scoped<Vec> up_;
  std::vector<Part> parts_;
};

}  // namespace

Code StaggerConf::generate() const { return StaggerGenerator(*this).generate(); }

}  // namespace pyonednn
