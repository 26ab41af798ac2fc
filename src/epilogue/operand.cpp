#include "epilogue/operand.hpp"

#include <bit>

namespace pyonednn {
namespace {

constexpr int cache_line = 64;

}  // namespace

void OperandConf::add_words(Words& words) const {
  words.push_back(name);
  if (per_row) words.push_back(name + "_row");
  if (per_pixel) words.push_back(name + "_pixel");
  if (block > 0) words.push_back(name + "_block");
  if (block > 1) words.push_back(name + "_first");
}

Cursor::Cursor(Emitter& e, const OperandConf& conf, const Position& position)
    : e_(e),
      conf_(conf),
      channel_(position.channel),
      origin_(e.load_argument(conf.name)),
      offset_(e.gpr()),
      block_offset_(e.gpr()) {
  require(conf.block == 0 || std::has_single_bit(static_cast<unsigned>(conf.block)),
          "a channel block is a power of two");
  const auto advance = [&](const Gpr& steps, const char* stride) {
    e.mov(offset_, steps);
    e.imul(offset_, e.argument(conf.name + stride));
    e.add(origin_, offset_);
  };
  if (conf.per_row) advance(position.row, "_row");
  if (conf.per_pixel) advance(position.pixel, "_pixel");
  if (conf.block == 1) advance(position.channel, "_block");
  if (conf.per_channel && conf.block == 0) {
    e.lea(origin_, e.ptr[origin_ + position.channel * size_of(conf.type)]);
  }
}

int Cursor::longest_access() const {
  return conf_.block == 0 || conf_.gathered ? e_.vector_bytes() : e_.lanes();
}

Location Cursor::in_blocks(const Gpr& pixel_start, int channel) {
  const auto stride = e_.argument(conf_.name + "_block");
  if (conf_.block == 1) {
    e_.imul(block_offset_, stride, channel);
    return pixel_start + block_offset_;
  }
  const auto within = e_.gpr();
  e_.lea(block_offset_, e_.ptr[channel_ + channel]);
  e_.add(block_offset_, e_.argument(conf_.name + "_first"));
  e_.mov(within, block_offset_);
  e_.and_(within, conf_.block - 1);
  e_.shr(block_offset_, std::countr_zero(static_cast<unsigned>(conf_.block)));
  e_.imul(block_offset_, stride);
  e_.lea(block_offset_, e_.ptr[block_offset_ + within * size_of(conf_.type)]);
  return pixel_start + block_offset_;
}

Gpr Cursor::start_of(int pixel) {
  if (!conf_.per_pixel || pixel == 0) return origin_;
  if (reached_ == 0 || reached_ > pixel) {
    e_.mov(offset_, origin_);
    reached_ = 0;
  }
  for (; reached_ < pixel; ++reached_) e_.add(offset_, e_.argument(conf_.name + "_pixel"));
  return offset_;
}

Elements Cursor::elements(int pixel, int channel, int count) {
  const Gpr start = start_of(pixel);
  if (!conf_.per_channel) {
    return {conf_.type, count, count == 1, [start](int) { return Location(start); }};
  }
  if (conf_.gathered) {
    return {conf_.type, count, false,
            [this, start, channel](int index) { return in_blocks(start, channel + index); }};
  }
  const Location first =
      conf_.block > 0 ? in_blocks(start, channel) : start + channel * size_of(conf_.type);
  return Elements::from(first, conf_.type, count);
}

void Cursor::load(const Vec& d, int pixel, int channel, int count) {
  if (conf_.per_channel) {
    const Elements loaded = elements(pixel, channel, count);
    if (conf_.prefetch != 0 && channel * size_of(conf_.type) % cache_line == 0) {
      e_.prefetcht0(e_.ptr[loaded.at(0) + conf_.prefetch]);
    }
    load_widened(e_, d, loaded);
  } else if (size_of(conf_.type) == 4) {
    e_.broadcast(d, elements(pixel, 0, 1).at(0), 4);
  } else {
    load_widened(e_, d, elements(pixel, 0, 1));
    e_.broadcast_first_lane(d);
  }
}

void Cursor::load_f32(const Vec& d, int pixel, int channel, int count) {
  load(d, pixel, channel, count);
  if (is_integer(conf_.type)) e_.s32_to_f32(d, d);
}

}  // namespace pyonednn
