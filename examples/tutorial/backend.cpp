// backend.cpp
#include <fusile/compile/toolchain.hpp>

#include "chip.hpp"
#include "patterns.hpp"

void my_leaky_relu(const fusile::TileCall& tile) {
  const auto alpha = static_cast<float>(tile.step.attributes.real("alpha"));
  std::vector<float> values = fusile::read<float>(tile.call.input(0));
  for (float& value : values) value = value < 0 ? alpha * value : value;
  fusile::write(tile.call.output(), values);
}

struct MyRunner : fusile::Simulator {
  explicit MyRunner(const fusile::Program& program)
      : Simulator(program, {.steps = {{"LeakyRelu", my_leaky_relu}}}) {}
};

struct RunningNpu : MyNpu {
  static constexpr auto runner = fusile::runner_of<MyRunner>;
};

using Npu = fusile::Toolchain<RunningNpu, MyPatterns>;
FUSILE_EXPORT(Npu)
