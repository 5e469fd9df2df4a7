#pragma once

#include <doctest/doctest.h>

#include <algorithm>
#include <cstdlib>
#include <string>
#include <string_view>

#include "fusile/backend/simulator/simulator.hpp"
#include "fusile/compile/compile.hpp"
#include "fusile/program/flow.hpp"
#include "fusile/program/views.hpp"
#include "support/example.hpp"

namespace fusile::test {

/// Just the four members that a chip needs, and so small that little graphs take many tiles.
struct TinyChip {
  static constexpr std::string_view name = "tiny";
  static constexpr int cores = 3;
  static constexpr Bytes ub_size = 4_KiB;
  static constexpr Bytes l2_size = 64_KiB;
};

/// With every optional feature.
struct RichChip : TinyChip {
  static constexpr Bytes l1_size = 8_KiB;
  static constexpr Bytes l0c_size = 2_KiB;
  static constexpr Bytes dram_alignment = 64;
  static constexpr MatrixBlock matrix_block{4, 4, 4};
  static constexpr double task_cycles = 100;
  static constexpr int inline_arguments = 3;
  static constexpr bool atomic_add = true;
  static constexpr bool scalar_cpu = true;
};

/// It has no index map, so it cannot be tiled.
struct Reverse {
  static constexpr std::string_view domain = "test";
  static constexpr std::string_view name = "Reverse";
  static constexpr std::array operands{operand("x")};

  static TensorTypes infer(const Signature& node) { return {node.type(0)}; }
  static void evaluate(const Call& call) {
    std::vector<double> values = read<double>(call.input(0));
    std::reverse(values.begin(), values.end());
    write(call.output(), values);
  }
};
template <Hardware Chip = TinyChip>
Program plan(const Example& example, CompileOptions options = {}) {
  options.bindings.inputs = example.inputs;
  return compile<Chip>(example.graph, options);
}

/// Simulates the program, and checks its outputs and that it moved what was planned.
inline void check_simulates(const Example& example, const Program& program) {
  Simulator simulator(program);
  CHECK(mismatch(example, simulator.run(example.inputs)) == "");
  // A flow's figures count each region once, however often it runs.
  if (program.flow() != nullptr) return;
  CHECK(simulator.counted_dram_bytes() == program.summary().dram_bytes);
}

inline bool mentions(const std::string& text, std::string_view part) {
  if (text.find(part) != std::string::npos) return true;
  MESSAGE(text);
  return false;
}

inline std::uint64_t seed_count(std::uint64_t usual) {
  const char* given = std::getenv("FUSILE_TEST_SEEDS");
  return given != nullptr ? std::stoull(given) : usual;
}

/// The operators of each task, as in "Conv+Relu Copy".
inline std::string kernel_list(const Program& program) {
  std::string text;
  for (const Task& task : program.tasks()) {
    std::string names;
    for (const Step& step : steps(*task.kernel))
      names += detail::join_text(names.empty() ? "" : "+", step.op->key.name);
    if (task.slice == 0) text += (text.empty() ? "" : " ") + (names.empty() ? "Copy" : names);
  }
  return text;
}

inline bool any_task(const Program& program, const auto& test) {
  const std::vector<Program> regions = regions_of(program);
  return std::any_of(regions.begin(), regions.end(), [&](const Program& region) {
    return std::any_of(region.tasks().begin(), region.tasks().end(), test);
  });
}

inline bool takes_several_tiles(const Task& task) {
  const auto& loops = task.kernel->program.loops;
  return std::any_of(loops.begin(), loops.end(),
                     [](const TileLoop& loop) { return loop.tile < loop.block; });
}

inline bool wraps_a_ring(const Task& task) {
  return std::ranges::any_of(task.arguments, &Argument::wraps);
}

inline double over_floor(const Program& program) {
  return static_cast<double>(program.summary().dram_bytes) /
         static_cast<double>(program.summary().dram_floor_bytes);
}

inline PatternCount count_of(const Program& program, std::string_view name) {
  for (const PatternCount& count : program.summary().patterns) {
    if (count.name == name) return count;
  }
  return {};
}

/// Padded 3 x 3 convolutions with Relus, on [batch, 8, side, side].
inline Example conv_stack(std::int64_t batch, std::int64_t side, int layers = 4) {
  ExampleBuilder b;
  ValueId x = b.data({batch, 8, side, side});
  for (int layer = 0; layer < layers; ++layer)
    x = b.op("Relu", {b.conv(x, 8, 3, {{"pads", {1, 1, 1, 1}}}, true)});
  return b.finish("conv_stack", {x});
}

}  // namespace fusile::test
