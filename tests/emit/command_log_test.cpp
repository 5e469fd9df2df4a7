#include "fusile/emit/command_log.hpp"

#include "support/chips.hpp"

namespace fusile::test {
namespace {

/// Passes on what `emit` says, with one habit of its own.
struct Careless {
  enum class Habit : std::uint8_t { none, splits_rows, skips_wait, ignores_l2, shifts, stops };

  void transfer(Transfer dma) {
    if (habit == Habit::ignores_l2 && dma.from.space == Space::l2) dma.from.space = Space::data;
    if (habit != Habit::splits_rows || dma.axes.empty()) return log.transfer(dma);
    const Transfer::Axis outer = dma.axes.back();
    dma.axes.pop_back();
    for (std::int64_t row = 0; row < outer.count; ++row) {
      log.wait({Queue::store});
      log.transfer(dma);
      dma.from.offset += outer.from_stride;
      dma.to.offset += outer.to_stride;
    }
  }
  void wait(const Wait& wait) {
    if (habit != Habit::skips_wait || waits++ != victim) log.wait(wait);
  }
  void step(StepCall call) {
    if (habit == Habit::shifts && !call.outputs.empty()) call.outputs[0].place.offset += 4;
    if (habit != Habit::stops) log.step(call);
  }

  Habit habit = Habit::none;
  int victim = 0;
  int waits = 0;
  CommandLog log;
};

TEST_CASE("a log of commands departs where it skips a wait, ignores L2 or has a wrong address") {
  ExampleBuilder b(5);
  const ValueId first = b.conv(b.data({1, 4, 16, 16}), 8, 3);
  const Example example = b.finish("two convolutions", {b.conv(first, 4, 3)});
  const Program program = plan<TinyChip>(example, {.fusion = false});
  const auto verdict = [&](Careless backend) {
    emit<TinyChip>(program, backend);
    return first_departure<TinyChip>(program, backend.log).value_or(Departure()).description;
  };
  using enum Careless::Habit;
  CHECK(verdict({none}) == "");
  CHECK(verdict({splits_rows}) == "");
  CHECK(mentions(verdict({ignores_l2}), "it ignores the L2 map: got copy data"));
  CHECK(mentions(verdict({shifts}), "got Conv"));
  CHECK(mentions(verdict({stops}), "task 0"));

  Careless counting{skips_wait, -1};
  emit<TinyChip>(program, counting);
  REQUIRE(counting.waits > 8);
  for (int victim = 0; victim < counting.waits; victim += 1 + (counting.waits / 8))
    CHECK(mentions(verdict({skips_wait, victim}), "queue does not wait until buffers"));
}

}  // namespace
}  // namespace fusile::test
