#include "kernels/row.hpp"

#include <bit>
#include <limits>

#include "jit/lane_folds.hpp"

namespace pyonednn {
namespace {

constexpr int term_bits = 31;
constexpr int byte_block_bits = 15;  // s32 holds the sum of so many squares of bytes.
constexpr std::array whole_pieces{2 * row_lanes, row_lanes};

enum class Nan : uint8_t { as_usual, ignored, kept };

// One of a fold's operations, on one type.
struct Operation {
  void (Emitter::*emit)(const Vec& d, const Vec& a, const Source& b);
  uint32_t identity;
  Nan nan = Nan::as_usual;
};

std::vector<Operation> operations_of(RowFold fold, DataType type) {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  const auto bits = [](auto value) { return std::bit_cast<uint32_t>(value); };
  Operation max{&Emitter::max_f32, bits(-infinity), Nan::ignored};
  Operation min{&Emitter::min_f32, bits(infinity),
                fold == RowFold::range ? Nan::kept : Nan::ignored};
  if (type == DataType::s32) {
    max = {&Emitter::max_s32, bits(std::numeric_limits<int32_t>::min())};
    min = {&Emitter::min_s32, bits(std::numeric_limits<int32_t>::max())};
  }
  switch (fold) {
    case RowFold::sum:
      return {{&Emitter::add_f32, 0}};
    case RowFold::product:
      return {{&Emitter::mul_f32, bits(1.0F)}};
    case RowFold::max:
      return {max};
    case RowFold::min:
      return {min};
    case RowFold::range:
      return {min, max};
    case RowFold::exact_sum:
      break;
  }
  return {{&Emitter::add_s32, 0}};
}

bool is_ordered(RowFold fold) { return fold == RowFold::sum || fold == RowFold::product; }

DataType type_of_partials(const RowConf& conf) {
  if (conf.fold == RowFold::exact_sum) return DataType::s32;
  const bool stays_integer = is_integer(conf.src.type) && conf.steps.empty();
  return stays_integer && !is_ordered(conf.fold) ? DataType::s32 : DataType::f32;
}

// The terms of a block, as a power of two. Registers fold one block at a time.
int block_bits_of(const RowConf& conf) {
  if (is_ordered(conf.fold)) return std::countr_zero(static_cast<unsigned>(row_lanes * conf.chain));
  if (conf.fold != RowFold::exact_sum) return term_bits;
  return size_of(conf.src.type) == 1 ? byte_block_bits : 0;
}

// A leaf is what the registers fold at once: a block, or across rows one lane of a block.
class RowGenerator {
 public:
  explicit RowGenerator(const RowConf& conf)
      : conf_(conf),
        e_(conf.isa, conf.words()),
        type_(type_of_partials(conf)),
        operations_(operations_of(conf.fold, type_)),
        block_bits_(block_bits_of(conf)),
        leaves_per_block_(conf.across && is_ordered(conf.fold) ? row_lanes : 1),
        group_(e_.gpr()),
        row_(e_.gpr()) {
    require(conf.across || block_bits_ > 0, "s32 is summed across rows");
    require(!conf.across || operations_.size() == 1, "a range is taken along rows");
  }

  Code generate() {
    const int vectors = conf_.across ? e_.vectors_for(conf_.row_pieces.at(0)) : 1;
    if (conf_.fold == RowFold::exact_sum) {
      e_.with_stack(WideTotals::bytes_for(e_, vectors), [&](const Gpr& buffer) {
        WideTotals totals(e_, buffer, vectors);
        for_each_piece([&](int rows) { return sum_exactly(rows, totals); });
      });
    } else if (is_ordered(conf_.fold)) {
      e_.with_stack(SumTree::bytes_for(e_, vectors, term_bits), [&](const Gpr& buffer) {
        SumTree tree(e_, buffer, join_of(operations_[0]));
        for_each_piece([&](int rows) { return fold_in_order(rows, tree); });
      });
    } else {
      for_each_piece([&](int rows) { return find_extremes(rows); });
    }
    return e_.finish();
  }

 private:
  void for_each_piece(const std::function<Tile(int rows)>& fold) {
    e_.mov(group_, 0);
    e_.sweep(group_, e_.argument("groups"), one_by_one, [&](int) {
      e_.mov(row_, 0);
      e_.sweep(row_, e_.argument("rows"), conf_.row_pieces, [&](int rows) {
        Tile results = fold(rows);
        const auto pixel = e_.gpr();
        e_.mov(pixel, 0);
        results.position.pixel = pixel;
        finish_tile(e_, conf_.epilogue, results);
      });
    });
  }

  Tile find_extremes(int rows) {
    const auto leaf = e_.gpr();
    e_.mov(leaf, 0);
    Tile results = fold_leaf(rows, leaf);
    if (type_ == DataType::s32) return results;
    // Which zero came first depends on the direction. Adding 0 makes both the same.
    for (const Vec& v : results.values) e_.add_f32(v, v, e_.splat(0));
    return results;
  }

  Tile fold_in_order(int rows, SumTree& tree) {
    const auto leaf = e_.gpr();
    Tile results = fold_leaves(rows, leaf, [&](Vecs partials) {
      const auto earlier = e_.gpr();
      e_.mov(earlier, leaf);
      tree.add(partials, earlier);
    });
    tree.finish(results.values, leaf);
    if (conf_.divides) {
      const auto divisor = e_.vec();
      e_.broadcast(divisor, e_.load_argument("divisor"));
      e_.s32_to_f32(divisor, divisor);
      for (const Vec& v : results.values) e_.div_f32(v, v, divisor);
    }
    return results;
  }

  Tile sum_exactly(int rows, WideTotals& totals) {
    Tile results = fold_leaves(rows, e_.gpr(), [&](Vecs partials) { totals.add(partials); });
    totals.add(results.values);
    for (const Vec& v : results.values) e_.zero(v);
    if (conf_.zero_point) inject(e_, IntegerStep{*conf_.zero_point, {}}, results);
    const auto terms = e_.load_argument("terms");
    if (!conf_.divides && conf_.epilogue.steps.empty() &&
        is_integer(conf_.epilogue.store.dst.type)) {
      totals.take_sums(results.values, terms);
      return results;
    }
    const auto divisor = e_.gpr();
    conf_.divides ? e_.mov(divisor, e_.argument("divisor")) : e_.mov(divisor, 1);
    totals.take_means(results.values, terms, divisor);
    results.type = DataType::f32;
    return results;
  }

  // Hands on each leaf but the last, which is returned. `leaf` counts those before it.
  Tile fold_leaves(int rows, const Gpr& leaf, const std::function<void(Vecs partials)>& hand_on) {
    Xbyak::Label next;
    Xbyak::Label last;
    e_.mov(leaf, 0);
    e_.L(next);
    Tile partials = fold_leaf(rows, leaf);
    e_.cmp(first_term(leaf, 1), e_.argument("terms"));
    e_.jge(last);
    hand_on(partials.values);
    e_.inc(leaf);
    e_.jmp(next);
    e_.L(last);
    return partials;
  }

  Scoped<Gpr> first_term(const Gpr& leaf, int leaves_ahead) {
    auto term = e_.gpr();
    e_.lea(term, e_.ptr[leaf + leaves_ahead]);
    if (leaves_per_block_ == 1) {
      e_.shl(term, block_bits_);
      return term;
    }
    const auto lane = e_.gpr();
    e_.mov(lane, term);
    e_.and_(lane, row_lanes - 1);
    e_.sub(term, lane);
    e_.imul(term, term, conf_.chain);
    e_.add(term, lane);
    return term;
  }

  // Each operation gives one pixel of the tile, and each row one channel.
  Tile fold_leaf(int rows, const Gpr& leaf) {
    const auto term = first_term(leaf, 0);
    const auto end = e_.gpr();
    e_.mov(end, term);
    e_.or_(end, (uint32_t{1} << block_bits_) - 1);
    e_.inc(end);
    e_.cmp(end, e_.argument("terms"));
    e_.cmovg(end, e_.argument("terms"));
    auto partials = conf_.across ? fold_across(rows, term, end) : fold_along(rows, term, end);
    Tile tile(e_, {group_, row_, row_}, static_cast<int>(operations_.size()), rows, type_);
    tile.values.swap(partials);
    return tile;
  }

  std::vector<Scoped<Vec>> fold_across(int rows, const Gpr& term, const Gpr& end) {
    const Operation& operation = operations_[0];
    auto partials = identities(operation, e_.vectors_for(rows));
    Xbyak::Label next;
    Xbyak::Label check;
    e_.jmp(check);
    e_.L(next);
    const Tile terms = load({group_, term, row_}, 1, rows);
    for (int i = 0; i < terms.vectors; ++i) take(operation, partials[i], terms.values[i]);
    e_.add(term, leaves_per_block_);
    e_.L(check);
    e_.cmp(term, end);
    e_.jl(next);
    return partials;
  }

  std::vector<Scoped<Vec>> fold_along(int rows, const Gpr& term, const Gpr& end) {
    const int vectors = e_.vectors_for(row_lanes);
    std::vector<std::vector<Scoped<Vec>>> lanes;
    lanes.reserve(operations_.size());
    for (const Operation& each : operations_) lanes.push_back(identities(each, rows * vectors));
    const auto take_piece = [&](int count) {
      const Tile terms = load({group_, row_, term}, rows, count);
      for (size_t i = 0; i < operations_.size(); ++i) {
        for (int vector = 0; vector < terms.vectors; ++vector) {
          for (int row = 0; row < rows; ++row) {
            const Vec& v = terms.at(row, vector);
            fill_lanes(e_, v, terms.channels_in(vector), operations_[i].identity);
            take(operations_[i], lanes[i][row * vectors + vector % vectors], v);
          }
        }
      }
    };
    const int room = e_.free_vecs() - epilogue_registers;
    const bool fits_two = rows * e_.vectors_for(whole_pieces[0]) <= room;
    e_.sweep(term, end, std::span(whole_pieces).subspan(fits_two ? 0 : 1), take_piece);
    Xbyak::Label done;
    e_.cmp(term, end);
    e_.je(done);
    e_.sweep(term, end, conf_.tails, take_piece);
    e_.L(done);

    std::vector<Scoped<Vec>> partials;
    for (size_t i = 0; i < operations_.size(); ++i) {
      fold_lanes(e_, lanes[i], row_lanes, join_of(operations_[i]));
      partials.push_back(std::move(lanes[i][0]));
    }
    return partials;
  }

  Tile load(const Position& position, int pixels, int channels) {
    const DataType type = is_integer(conf_.src.type) ? DataType::s32 : DataType::f32;
    Tile tile(e_, position, pixels, channels, type);
    {
      Cursor src(e_, conf_.src, position);
      for (int pixel = 0; pixel < pixels; ++pixel) {
        for (int vector = 0; vector < tile.vectors; ++vector) {
          src.load(tile.at(pixel, vector), pixel, vector * tile.lanes, tile.channels_in(vector));
        }
      }
    }
    run_steps(e_, {.steps = conf_.steps, .store = {}}, tile);
    if (type_ == DataType::f32) {
      tile.convert_to_f32(e_);
    } else if (tile.type == DataType::f32) {
      for (const Vec& v : tile.values) e_.f32_to_s32(v, v);
    }
    return tile;
  }

  std::vector<Scoped<Vec>> identities(const Operation& operation, int count) {
    auto vectors = e_.vecs(count);
    for (const Vec& v : vectors) e_.move(v, e_.splat_bits(operation.identity));
    return vectors;
  }

  // With a NaN on either side, a minimum or maximum gives its second operand.
  void take(const Operation& operation, const Vec& partial, const Vec& term) {
    if (operation.nan == Nan::as_usual) return (e_.*operation.emit)(partial, partial, term);
    (e_.*operation.emit)(partial, term, partial);
    if (operation.nan == Nan::kept)
      e_.select(partial, term, Compare::unordered, term, term, partial);
  }

  Join join_of(const Operation& operation) {
    return [this, operation](const Vec& a, const Vec& b) { take(operation, a, b); };
  }

  const RowConf& conf_;
  Emitter e_;
  DataType type_;
  std::vector<Operation> operations_;
  int block_bits_;
  int leaves_per_block_;
  Scoped<Gpr> group_;
  Scoped<Gpr> row_;
};

}  // namespace

Words RowConf::words() const {
  Words words{"groups", "rows", "terms"};
  if (divides) words.emplace_back("divisor");
  src.add_words(words);
  for (const auto& step : steps) {
    std::visit([&](const auto& known) { known.add_words(words); }, step);
  }
  if (zero_point) zero_point->add_words(words);
  epilogue.add_words(words);
  return words;
}

Code RowConf::generate() const { return RowGenerator(*this).generate(); }

}  // namespace pyonednn
