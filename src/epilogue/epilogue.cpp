#include "epilogue/epilogue.hpp"

namespace pyonednn {

void EpilogueConf::add_words(Words& words) const {
  for (const auto& step : steps) {
    std::visit([&](const auto& known) { known.add_words(words); }, step);
  }
  store.add_words(words);
}

size_t count_offsets(const EpilogueConf& conf) {
  const auto other = std::ranges::find_if_not(conf.steps, [](const auto& step) {
    const auto* addition = std::get_if<IntegerStep>(&step);
    return addition && !addition->factor && !addition->operand.per_pixel;
  });
  return other - conf.steps.begin();
}

void start_tile(Emitter& e, const EpilogueConf& conf, Tile& tile) {
  tile.steps_done = count_offsets(conf);
  if (tile.steps_done == 0) {
    for (const Vec& sum : tile.values) e.zero(sum);
    return;
  }
  const auto offset = e.vec();
  for (size_t step = 0; step < tile.steps_done; ++step) {
    Cursor offsets(e, std::get<IntegerStep>(conf.steps[step]).operand, tile.position);
    for (int vector = 0; vector < tile.vectors; ++vector) {
      const Vec& sum = tile.at(0, vector);
      offsets.load(step == 0 ? sum : offset, 0, vector * tile.lanes, tile.channels_in(vector));
      if (step > 0) e.add_s32(sum, sum, offset);
    }
  }
  for (int pixel = 1; pixel < tile.pixels; ++pixel) {
    for (int vector = 0; vector < tile.vectors; ++vector) {
      e.move(tile.at(pixel, vector), tile.at(0, vector));
    }
  }
}

void run_steps(Emitter& e, const EpilogueConf& conf, Tile& tile) {
  require(e.free_vecs() >= epilogue_registers, "a tile leaves registers to the epilogue");
  for (const auto& step : std::span(conf.steps).subspan(tile.steps_done)) {
    if (!std::holds_alternative<IntegerStep>(step)) tile.convert_to_f32(e);
    std::visit([&](const auto& known) { inject(e, known, tile); }, step);
  }
}

void finish_tile(Emitter& e, const EpilogueConf& conf, Tile& tile) {
  run_steps(e, conf, tile);
  store_tile(e, conf.store, tile);
}

}  // namespace pyonednn
