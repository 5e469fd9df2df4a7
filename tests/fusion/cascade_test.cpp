// Cascades: rings, axes, objectives and levels.
#include <map>
#include <set>

#include "fusile/backend/cpu/executor.hpp"
#include "fusile/fusion/axis.hpp"
#include "fusile/hardware/cpu.hpp"
#include "support/random_network.hpp"
#include "support/targets.hpp"

namespace fusile::test {
namespace {

using pattern::Axis;

struct SramChip {
  static constexpr std::string_view name = "sram";
  static constexpr int cores = 1;
  static constexpr Bytes ub_size = 8_KiB;
  static constexpr Bytes l2_size = 256_KiB;
  static constexpr bool flat_l2 = true;
  static constexpr Bytes dram_alignment = 16;
  static constexpr int scope_anchors = 1;
};

template <Axis Along>
struct Only : pattern::Stride<"only"> {
  using match = pattern::Region<pattern::SeparableAlong<Along>>;
};

template <Axis Along>
Program cut_along(const Target& target, const Example& example, CompileOptions options) {
  options.disabled = {"multi_batch_stride"};
  return compile(target, example.graph, builtin_patterns() + pattern::PatternSet<Only<Along>>{},
                 options);
}

/// The loops along which some task does not start at 0.
std::set<std::size_t> cut_loops(const Program& program) {
  std::set<std::size_t> loops;
  for (const Task& task : program.tasks()) {
    for (std::size_t loop = 0; loop < task.origin.size(); ++loop) {
      if (task.origin[loop] != 0) loops.insert(loop);
    }
  }
  return loops;
}

bool activations_leave(const Program& program) {
  return any_task(program, [](const Task& task) {
    return std::ranges::any_of(task.off_chip_accesses(), [](const MemoryAccess& access) {
      return access.span.start.region == MemoryRegion::data;
    });
  });
}

ValueId conv_relu(ExampleBuilder& b, ValueId x, std::int64_t filters, Attributes more = {}) {
  more.set("pads", Extents(4, 1));
  return b.op("Relu", {b.conv(x, filters, 3, std::move(more), true)});
}

/// Wide maps with small filters, and then the reverse.
Example pyramid() {
  ExampleBuilder b;
  ValueId x = conv_relu(b, b.data({1, 2, 32, 16}), 8);
  for (const std::int64_t channels : {8, 12, 20}) {
    x = b.op("Add", {x, conv_relu(b, conv_relu(b, x, 6), b.extents(x)[1])});
    x = conv_relu(b, x, channels, {{"strides", {2, 2}}});
  }
  return b.finish("pyramid", {x});
}

Example squeeze_and_excite() {
  ExampleBuilder b;
  const ValueId x = b.conv(b.data({1, 2, 16, 16}), 2, 3, {{"pads", Extents(4, 1)}});
  const ValueId wide = conv_relu(b, b.op("Relu", {b.conv(x, 32, 1)}), 32, {{"group", 32}});
  const ValueId gate = b.op("Sigmoid", {b.conv(b.op("GlobalAveragePool", {wide}), 32, 1)});
  return b.finish("squeeze", {b.conv(b.op("Mul", {wide, gate}), 2, 1)});
}

}  // namespace

TEST_CASE("a cascade makes each row once, and keeps only a ring of the latest") {
  const Example example = conv_stack(1, 40, 3);
  for (const bool flat : {true, false}) {
    Target target = target_of<SramChip>;
    target.flat_l2 = flat;
    const Program program = plan_for(target, example, {.l2_size = 20_KiB});
    std::map<std::string, std::int64_t> rows;
    for (const Task& task : program.tasks())
      rows[task.name] += task.arguments.back().box.extents[2];
    CHECK(rows.size() == 3);
    for (const auto& [name, count] : rows) CHECK(count == 40);
    CHECK(any_task(program, wraps_a_ring));
    CHECK_FALSE(activations_leave(program));
    CHECK(program.summary().arena_bytes < 20_KiB);
    check_simulates(example, program);
  }
}

TEST_CASE("the simulator enforces rings, and their order") {
  const Example example = conv_stack(1, 24, 2);
  const Program program = plan<SramChip>(example, {.l2_size = 8_KiB});
  check_simulates(example, program);
  const auto fault_after = [&](const auto& corrupt) {
    detail::ProgramParts parts = program.parts();
    corrupt(parts.tasks);
    return failure(ErrorKind::fault, [&] { return Simulator(Program(parts)).run(example.inputs); });
  };
  // A reader in the middle, which follows the writer of its last row and comes before the next.
  const auto reader = static_cast<std::size_t>(
      std::ranges::find_if(program.tasks(),
                           [](const Task& task) {
                             return task.slice == 2 && task.arguments.back().ring.positions == 0;
                           }) -
      program.tasks().begin());
  REQUIRE(reader + 1 < program.tasks().size());
  for (const std::size_t writer : {reader - 1, reader + 1}) {
    CHECK(mentions(
        fault_after([&](std::vector<Task>& tasks) { std::swap(tasks[reader], tasks[writer]); }),
        "reads stale bytes of tensor"));
  }
}

TEST_CASE("a stride cuts channels, or a sequence, on a chip and in a cache") {
  ExampleBuilder maps;
  const ValueId wide = maps.op("Relu", {maps.conv(maps.data({1, 2, 16, 16}), 64, 1)});
  const Example pooled = maps.finish(
      "pooled", {maps.op("GlobalAveragePool", {conv_relu(maps, wide, 64, {{"group", 64}})})});
  ExampleBuilder tokens;
  const ValueId hidden = tokens.op("Relu", {tokens.matmul(tokens.data({2, 192, 4}), 48)});
  const Example mlp = tokens.finish("mlp", {tokens.matmul(hidden, 4)});

  const Program by_channels =
      cut_along<Axis::channels>(target_of<SramChip>, pooled, {.l2_size = 32_KiB});
  const Program by_tokens =
      cut_along<Axis::sequence>(target_of<SramChip>, mlp, {.l2_size = 32_KiB});
  for (const auto& [example, program] : {std::tie(pooled, by_channels), std::tie(mlp, by_tokens)}) {
    CHECK(cut_loops(program) == std::set<std::size_t>{1});
    CHECK(over_floor(program) < 1.1);
    check_simulates(example, program);
  }
  Target cpu = target_of<hardware::Cpu>;
  cpu.scope_anchors = 1;
  for (const auto& [example, program] :
       {std::pair(&pooled, cut_along<Axis::channels>(cpu, pooled, {.l2_size = 48_KiB})),
        std::pair(&mlp, cut_along<Axis::sequence>(cpu, mlp, {.l2_size = 48_KiB}))}) {
    CHECK(cut_loops(program) == std::set<std::size_t>{1});
    CHECK(mismatch(*example, cpu::Executor(program).run(example->inputs)) == "");
  }
}

TEST_CASE("more memory never gives more traffic") {
  for (const Example& example : {pyramid(), squeeze_and_excite(), random_network(3)}) {
    Bytes least = INT64_MAX / 2;
    for (Bytes size = 2_KiB; size < 160_KiB; size += size / 3) {
      CAPTURE(size);
      const Bytes traffic = plan<SramChip>(example, {.l2_size = size}).summary().dram_bytes;
      CHECK(traffic <= least + (least / 100));
      least = std::min(least, traffic);
    }
  }
}

TEST_CASE("each objective gets the plan that is best by its own measure") {
  const Example example = pyramid();
  const auto planned = [&](Objective objective, Bytes size) {
    return plan<SramChip>(example, {.l2_size = size, .objective = objective});
  };
  const Program lean = planned(Objective::sram, 256_KiB);
  REQUIRE(lean.summary().least_l2_bytes);
  const Bytes least = lean.summary().least_l2_bytes.value_or(0);
  CHECK(least < 32 * 16 * 8 * 4);
  CHECK_FALSE(activations_leave(lean));
  CHECK_FALSE(any_task(lean, [&](const Task& task) {
    return std::ranges::any_of(
        task.l2, [&](const L2Entry& entry) { return entry.offset + entry.mirror.size > least; });
  }));
  check_simulates(example, lean);
  CHECK_FALSE(activations_leave(planned(Objective::sram, least)));
  // A chip that is too small is still told what would do.
  const Program cramped = planned(Objective::sram, least - 256);
  CHECK(cramped.summary().least_l2_bytes == least);
  CHECK(activations_leave(cramped));

  const Program frugal = planned(Objective::traffic, 20_KiB);
  const Program quick = planned(Objective::time, 20_KiB);
  CHECK_FALSE(frugal.summary().least_l2_bytes);
  CHECK(frugal.summary().dram_bytes < quick.summary().dram_bytes);
  CHECK(quick.summary().estimated_cycles < frugal.summary().estimated_cycles);
  check_simulates(example, quick);
}

TEST_CASE("a tensor that waits for its own mean is made twice, if it does not fit") {
  const Example example = squeeze_and_excite();
  const Program roomy = plan<SramChip>(example);
  const Program tight = plan<SramChip>(example, {.l2_size = 16_KiB});
  CHECK(tight.summary().kernels == roomy.summary().kernels + 2);
  CHECK_FALSE(activations_leave(tight));
  check_simulates(example, tight);
}

TEST_CASE("a run's result takes the place of its operand, a few samples at a time") {
  ExampleBuilder b;
  ValueId x = b.op("Softmax", {b.data({16, 8, 6, 6})}, {{"axis", 0}});
  x = b.conv(b.op("Relu", {b.conv(x, 8, 1)}), 8, 1);
  const Example example = b.finish("takeover", {b.op("Softmax", {x}, {{"axis", 0}})});
  // It holds one of the three tensors, and a third of another.
  const Program program = plan<SramChip>(example, {.l2_size = 24_KiB});
  CHECK_FALSE(activations_leave(program));
  check_simulates(example, program);
}

TEST_CASE("a result overwrites an operand that the core has loaded whole, but only if it must") {
  ExampleBuilder b;
  const auto mixed = [&](ValueId x) { return b.op("Softmax", {x}, {{"axis", 0}}); };
  const Example example =
      b.finish("overlay",
               {mixed(b.transpose(b.op("Relu", {b.matmul(mixed(b.data({16, 16})), 16)}), {1, 0}))});
  const auto overlays = [](const Task& task) {
    return std::ranges::count(task.arguments, task.arguments.back().tensor, &Argument::tensor) > 1;
  };
  const Program tight = plan<SramChip>(example, {.l2_size = 1_KiB});
  CHECK(any_task(tight, overlays));
  CHECK_FALSE(activations_leave(tight));
  check_simulates(example, tight);
  CHECK_FALSE(any_task(plan<SramChip>(example), overlays));
  const Program tiled = plan<SramChip>(example, {.ub_size = 512, .l2_size = 1_KiB});
  CHECK_FALSE(any_task(tiled, overlays));
  check_simulates(example, tiled);
}

TEST_CASE("a branch that ends small goes first, where that keeps all on chip") {
  ExampleBuilder b;
  const ValueId broad = b.matmul(b.data({32, 4}), 60);
  ValueId narrow = b.data({32, 4});
  for (const std::int64_t columns : {64, 64, 1}) narrow = b.op("Relu", {b.matmul(narrow, columns)});
  const Example example =
      b.finish("branches", {b.op("MatMul", {b.transpose(broad, {1, 0}), narrow})});
  const Program program =
      plan<SramChip>(example, {.disabled = {"multi_batch_stride"}, .objective = Objective::sram});
  // Two tensors of 64 columns, and not that of 60 beside them.
  CHECK(program.summary().least_l2_bytes < 32 * (64 + 64 + 10) * 4);
  check_simulates(example, program);
}

TEST_CASE("tensors that overflow one shared level lie in the next") {
  const Example example = pyramid();
  for (const bool flat : {true, false}) {
    const std::array outer{Level{.name = "L3", .size = 24_KiB, .flat = flat}};
    Target target = target_of<SramChip>;
    target.l2_size = 8_KiB;
    const Program one = plan_for(target, example);
    target.outer_levels = outer;
    const Program two = plan_for(target, example);
    std::set<std::size_t> levels;
    for (const Task& task : two.tasks()) {
      for (const L2Entry& entry : task.l2) levels.insert(entry.level);
    }
    CHECK(levels.size() == 2);
    CHECK(two.summary().dram_bytes < one.summary().dram_bytes);
    check_simulates(example, two);
    CHECK_FALSE(any_task(plan_for(target, example, {.l2 = false}),
                         [](const Task& task) { return !task.l2.empty(); }));
  }
}

TEST_CASE("random networks give the reference's results in bands on the CPU") {
  std::size_t sliced = 0;
  const std::uint64_t seeds = seed_count(20);
  for (std::uint64_t seed = 0; seed < seeds; ++seed) {
    CAPTURE(seed);
    const Example example = random_network(seed);
    const Program program = plan<hardware::Cpu>(example, {.l2_size = 4_KiB << (seed % 3)});
    CHECK(mismatch(example, cpu::Executor(program).run(example.inputs)) == "");
    sliced += program.summary().sliced_kernels > 0 ? 1 : 0;
  }
  CHECK(sliced > seeds / 4);
}

}  // namespace fusile::test
