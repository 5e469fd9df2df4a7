// A chip with three addressed levels: a scratchpad in each core, a small SRAM, and a larger eDRAM.
#include <algorithm>
#include <array>
#include <iostream>

#include "fusile/backend/reference/compare.hpp"
#include "fusile/backend/reference/run.hpp"
#include "fusile/backend/simulator/simulator.hpp"
#include "fusile/compile/compile.hpp"
#include "fusile/graph/builder.hpp"
#include "fusile/ops/activation.hpp"
#include "fusile/ops/convolution.hpp"

using namespace fusile::literals;
using fusile::Level;

struct ThreeLevels {
  static constexpr std::string_view name = "three-levels";
  static constexpr int cores = 2;
  static constexpr int scope_anchors = 1;
  static constexpr std::array levels{
      Level{.name = "scratchpad", .role = fusile::Memory::ub, .size = 8_KiB},
      Level{.name = "SRAM", .size = 16_KiB, .bytes_per_cycle = 64, .flat = true},
      Level{.name = "eDRAM", .size = 48_KiB, .bytes_per_cycle = 32, .flat = true}};
};

int main() {
  namespace op = fusile::op;
  fusile::GraphBuilder b;
  const fusile::Extents picture{1, 8, 64, 48};
  auto x = b.input("x", {1, 8, 64, 48});
  for (int layer = 0; layer < 4; ++layer)
    x = b.add<op::Relu>({b.add<op::Conv>({x, b.weights({8, 8, 3, 3})}, {{"pads", {1, 1, 1, 1}}})});
  b.output("y", x);
  const fusile::Graph graph = b.finish();

  // Each layer's result is 96 KiB, so the layers run as a cascade, with rings in both levels.
  const fusile::Program program = fusile::compile<ThreeLevels>(graph);
  const fusile::Levels levels = program.target().shared_levels();
  std::array<fusile::Bytes, 2> held{};
  for (const fusile::L2Entry& entry : program.tasks()[program.tasks().size() / 2].l2) {
    std::cout << "tensor " << entry.tensor << ": " << entry.mirror.size << " bytes of "
              << levels[entry.level].name << " at " << entry.offset << '\n';
    held.at(entry.level) += entry.mirror.size;
  }

  const fusile::Program lean =
      fusile::compile<ThreeLevels>(graph, {.objective = fusile::Objective::sram});
  const fusile::Bytes least = lean.summary().least_l2_bytes.value_or(0);
  std::cout << least << " bytes would keep every activation on chip\n";

  fusile::Random random(1);
  const std::vector<fusile::NamedTensor> inputs{
      {"x", random_tensor(random, fusile::DType::float32, picture)}};
  fusile::Simulator simulator(program);
  const auto expected = fusile::reference::run(graph, inputs);
  const bool right =
      fusile::reference::compare(simulator.run(inputs)[0].tensor, expected[0].tensor).matches;
  const bool as_planned = simulator.counted_dram_bytes() == program.summary().dram_bytes;
  return right && as_planned && std::ranges::min(held) > 0 && least > 0 && least < 16_KiB ? 0 : 1;
}
