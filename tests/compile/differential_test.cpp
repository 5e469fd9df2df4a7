// Whole programs against the reference backend.
#include "fusile/backend/cpu/executor.hpp"
#include "fusile/hardware/ascend.hpp"
#include "fusile/hardware/cpu.hpp"
#include "resnet.hpp"
#include "support/chips.hpp"
#include "support/hazards.hpp"
#include "support/quick_run.hpp"
#include "support/random_graph.hpp"

namespace fusile::test {
namespace {

Program check_on_cpu(const Example& example, const CompileOptions& options = {}) {
  const Program program = plan<hardware::Cpu>(example, options);
  cpu::Executor executor(program);
  // The second run meets whatever the first left in the arena.
  for (int run = 0; run < 2; ++run) CHECK(mismatch(example, executor.run(example.inputs)) == "");
  return program;
}

}  // namespace

TEST_CASE("hazards stay right on the CPU and on an Ascend") {
  for (const Example& example : hazards()) {
    CAPTURE(example.name);
    check_on_cpu(example);
    check_on_cpu(example, {.fusion = false});
    check_simulates(example, plan<hardware::Ascend310>(example));
  }
}

TEST_CASE("hazards stay right in many tiles and slices") {
  std::size_t untiled = 0;
  std::size_t sliced = 0;
  const std::vector<Example> examples = hazards(6);
  for (const Example& example : examples) {
    CAPTURE(example.name);
    const Program program =
        plan<RichChip>(example, {.cores = 1, .ub_size = 1_KiB, .l2_size = 8_KiB});
    check_simulates(example, program);
    check_on_cpu(example, {.cores = 2, .ub_size = 1_KiB, .l2_size = 8_KiB});
    if (!any_task(program, takes_several_tiles)) {
      MESSAGE(example.name);
      ++untiled;
    }
    sliced += program.summary().sliced_kernels > 0 ? 1 : 0;
  }
  CHECK(untiled == 0);
  CHECK(sliced >= 2);
}

TEST_CASE("random graphs give the reference's results on the CPU") {
  for (std::uint64_t seed = 0; seed < seed_count(case_count(60)); ++seed) {
    CAPTURE(seed);
    Random random(seed);
    CompileOptions options{.fusion = random.chance(0.8),
                           .cores = static_cast<int>(random.integer(1, 3))};
    if (random.chance(0.6)) options.ub_size = 64 << random.integer(2, 8);
    if (random.chance(0.6)) options.l2_size = 1_KiB << random.integer(1, 6);
    check_on_cpu(random_graph(seed, {.steps = 12, .scale = random.integer(1, 2)}), options);
  }
}

TEST_CASE("on random capacities, a plan simulates right or is refused with its reason") {
  std::size_t refused = 0;
  std::size_t sliced = 0;
  const std::uint64_t seeds = seed_count(80);
  for (std::uint64_t seed = 0; seed < seeds; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const Example example = random_graph(1000 + seed, {.scale = random.integer(1, 2)});
    const CompileOptions options{.l2 = random.chance(0.9),
                                 .cores = static_cast<int>(random.integer(1, 7)),
                                 .ub_size = random.integer(3, 8) << random.integer(5, 10),
                                 .l2_size = random.integer(2, 5) << random.integer(9, 13)};
    try {
      const Program program =
          random.chance(0.5) ? plan<TinyChip>(example, options) : plan<RichChip>(example, options);
      check_simulates(example, program);
      CHECK(program.summary().ub_peak_bytes <= *options.ub_size);
      sliced += program.summary().sliced_kernels > 0 ? 1 : 0;
    } catch (const Error& error) {
      const std::string message = error.what();
      CAPTURE(message);
      CHECK(error.kind() == ErrorKind::does_not_fit);
      CHECK(message.find("it fits with") != std::string::npos);
      ++refused;
    }
  }
  CHECK(refused > 0);
  CHECK(refused < seeds / 3);
  CHECK(sliced > 0);
}

TEST_CASE("ResNet-50 takes one kernel for each layer, and is sliced at a large batch") {
  const Graph graph = demo::resnet50();
  const Program one = compile<hardware::Cpu>(graph, {.bindings = {.dims = {{"batch", 1}}}});
  CHECK(one.summary().kernels == 56);
  CHECK(one.summary().host_kernels == 0);
  CHECK(count_of(one, "conv_batchnorm").applied == 53);
  CHECK(count_of(one, "matmul_bias").applied == 1);
  CHECK(count_of(one, "conv_elemwise").applied == 49);

  const CompileOptions unfused{.bindings = {.dims = {{"batch", 1}}}, .fusion = false};
  CHECK(compile<hardware::Cpu>(graph, unfused).summary().kernels == graph.node_count() - 1);

  const Summary single =
      compile<hardware::Ascend910>(graph, {.bindings = {.dims = {{"batch", 1}}}}).summary();
  CHECK(single.dram_bytes <= single.dram_floor_bytes * 105 / 100);
  const Program many = compile<hardware::Ascend910>(graph, {.bindings = {.dims = {{"batch", 32}}}});
  CHECK(count_of(many, "multi_batch_stride").applied > 0);
  CHECK(many.summary().dram_bytes <= many.summary().dram_floor_bytes * 22 / 10);
  CHECK(many.summary().arena_bytes <= many.summary().arena_bound_bytes * 102 / 100);
}

}  // namespace fusile::test
