#include "kernels/traffic.hpp"

#include "jit/streaming.hpp"

namespace pyonednn {

Traffic::Traffic(Emitter& e, Access access) : e_(e), access_(access), index_(e.gpr()) {
  e.xor_(index_.cvt32(), index_.cvt32());
}

Traffic::Reader::Reader(const Traffic& traffic, const OperandConf& conf, const Tile& tile)
    : tile_(tile),
      dense_(traffic.access_ != Access::strided),
      cursor_(traffic.e_, conf, traffic.of(tile)) {
  if (traffic.access_ != Access::streamed) return;
  const Elements all = cursor_.elements(0, 0, tile.pixels * tile.channels);
  prefetch_beyond(traffic.e_, all.at(0), all.bytes());
}

void Traffic::Reader::load(const Vec& d, int pixel, int vector) {
  const int channel = (dense_ ? pixel * tile_.channels : 0) + vector * tile_.lanes;
  cursor_.load(d, pixel, channel, tile_.channels_in(vector));
}

Position Traffic::of(const Tile& tile) const {
  const auto& [row, pixel, channel] = tile.position;
  return {row, pixel, access_ == Access::strided ? channel : index_};
}

Tile Traffic::load(const OperandConf& conf, const Position& position, int pixels,
                   int channels) const {
  Tile tile(e_, position, pixels, channels, is_integer(conf.type) ? DataType::s32 : DataType::f32);
  Reader reader(*this, conf, tile);
  for (int pixel = 0; pixel < pixels; ++pixel) {
    for (int vector = 0; vector < tile.vectors; ++vector) {
      reader.load(tile.at(pixel, vector), pixel, vector);
    }
  }
  return tile;
}

void Traffic::store(const StoreConf& conf, Tile& tile) const {
  if (access_ == Access::strided) return store_tile(e_, conf, tile);

  const bool whole_vectors = tile.channels % tile.lanes == 0;
  require(whole_vectors || tile.pixels == 1, "a dense tile is one piece of elements");
  tile.position = of(tile);
  tile.channels *= tile.pixels;
  tile.vectors *= tile.pixels;
  tile.pixels = 1;
  const bool as_it_is = conf.dst.type == tile.type && !conf.zero_point;
  if (access_ == Access::streamed && whole_vectors && as_it_is) {
    Cursor dst(e_, conf.dst, tile.position);
    stream(e_, dst.elements(0, 0, tile.channels).at(0), tile.values);
  } else {
    store_tile(e_, conf, tile);
  }
  e_.add(index_, tile.channels);
}

void Traffic::finish() const {
  if (access_ == Access::streamed) finish_streaming(e_);
}

}  // namespace pyonednn
