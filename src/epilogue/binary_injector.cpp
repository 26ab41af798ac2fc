#include "epilogue/binary_injector.hpp"

namespace pyonednn {
namespace {

void compare(Emitter& e, const Vec& v, Compare relation, const Vec& w) {
  const auto no = e.vec();
  e.zero(no);
  e.select(v, v, relation, w, e.splat(1), no);
}

void prelu(Emitter& e, const Vec& v, Compare to_zero, const Vec& slope) {
  const auto sloped = e.vec();
  e.mul_f32(sloped, v, slope);
  e.select(v, v, to_zero, e.splat(0), sloped, v);
}

void apply(Emitter& e, BinaryAlgorithm algorithm, const Vec& v, const Vec& w) {
  using enum BinaryAlgorithm;
  switch (algorithm) {
    case add:
      return e.add_f32(v, v, w);
    case sub:
      return e.sub_f32(v, v, w);
    case mul:
      return e.mul_f32(v, v, w);
    case div:
      return e.div_f32(v, v, w);
    case max:
      return e.max_f32(v, w, v);
    case min:
      return e.min_f32(v, w, v);
    case ge:
      return compare(e, v, Compare::ge, w);
    case gt:
      return compare(e, v, Compare::gt, w);
    case le:
      return compare(e, v, Compare::le, w);
    case lt:
      return compare(e, v, Compare::lt, w);
    case eq:
      return compare(e, v, Compare::eq, w);
    case ne:
      return compare(e, v, Compare::ne, w);
    case BinaryAlgorithm::prelu:
      return pyonednn::prelu(e, v, Compare::lt, w);
    case prelu_from_zero:
      return pyonednn::prelu(e, v, Compare::le, w);
  }
}

// An optional operand held in a register for as long as its value serves.
class Coefficient {
 public:
  Coefficient(Emitter& e, const std::optional<OperandConf>& conf, const Tile& tile, bool as_f32)
      : e_(e), conf_(conf), tile_(tile), as_f32_(as_f32) {
    if (conf) value_.emplace(e.vec());
  }

  explicit operator bool() const { return value_.has_value(); }

  const Vec& of(int pixel, int vector) {
    const std::pair wanted{conf_->per_pixel ? pixel : 0, conf_->per_channel ? vector : 0};
    if (loaded_ != wanted) {
      Cursor cursor(e_, *conf_, tile_.position);
      cursor.load(*value_, pixel, vector * tile_.lanes, tile_.channels_in(vector));
      if (as_f32_ && is_integer(conf_->type)) e_.s32_to_f32(*value_, *value_);
      loaded_ = wanted;
    }
    return *value_;
  }

 private:
  Emitter& e_;
  const std::optional<OperandConf>& conf_;
  const Tile& tile_;
  bool as_f32_;
  std::optional<Scoped<Vec>> value_;
  std::optional<std::pair<int, int>> loaded_;
};

}  // namespace

void BinaryStep::add_words(Words& words) const {
  operand.add_words(words);
  if (zero_point) zero_point->add_words(words);
  if (scale) scale->add_words(words);
}

void IntegerStep::add_words(Words& words) const {
  operand.add_words(words);
  if (factor) factor->add_words(words);
}

void inject(Emitter& e, const BinaryStep& step, Tile& tile) {
  Cursor cursor(e, step.operand, tile.position);
  Coefficient zero_point(e, step.zero_point, tile, true);
  Coefficient scale(e, step.scale, tile, true);
  tile.combine(
      e, Variation().with(step.operand).with(step.zero_point).with(step.scale),
      [&](const Vec& w, int pixel, int vector) {
        cursor.load_f32(w, pixel, vector * tile.lanes, tile.channels_in(vector));
        if (zero_point) e.sub_f32(w, w, zero_point.of(pixel, vector));
        if (scale) e.mul_f32(w, w, scale.of(pixel, vector));
      },
      [&](const Vec& v, const Vec& w) { apply(e, step.algorithm, v, w); });
}

void inject(Emitter& e, const IntegerStep& step, Tile& tile) {
  require(tile.type == DataType::s32, "integer steps come before float ones");
  Cursor cursor(e, step.operand, tile.position);
  Coefficient factor(e, step.factor, tile, false);
  tile.combine(
      e, Variation().with(step.operand).with(step.factor),
      [&](const Vec& w, int pixel, int vector) {
        cursor.load(w, pixel, vector * tile.lanes, tile.channels_in(vector));
        if (factor) e.mul_s32(w, w, factor.of(pixel, vector));
      },
      [&](const Vec& v, const Vec& w) { e.add_s32(v, v, w); });
}

}  // namespace pyonednn
