// Streams, atoms, extents and engines: the planner obeys, and the simulator faults if it did not.
#include "fusile/compile/fit.hpp"
#include "support/targets.hpp"

namespace fusile::test {
namespace {

constexpr Target roomy = [] {
  Target target = target_of<RichChip>;
  target.ub_size = target.l1_size = 64_KiB;
  target.scalar_cpu = false;
  return target;
}();

constexpr auto rectifiers = std::to_array<SupportedOperator>({{"Relu"}});

double cycles_on(const Target& target, const Example& example) {
  return plan_for(target, example).summary().estimated_cycles;
}

TEST_CASE("a chip that streams reads no tile in UB twice") {
  ExampleBuilder b;
  const ValueId x = b.op("Tanh", {b.data({12, 20})});
  const Example example = b.finish("twice", {b.op("Sub", {x, b.op("Exp", {x})})});
  Target streaming = roomy;
  streaming.streaming = true;
  CHECK(mentions(fault_unless_planned_for(streaming, roomy, example), "is kept or read twice"));
  CHECK(plan_for(streaming, example).summary().host_kernels == 0);
  CHECK(mentions(fault_unless_planned_for(streaming, roomy, small_cnn()), "Conv"));
}

TEST_CASE("addresses and strides are whole atoms, and the host lays out what cannot be") {
  Target atomic = roomy;
  atomic.dma.atom = 32;
  for (const std::string_view layout : {"", "NCHW8c"}) {
    atomic.layouts.feature_maps = layout;
    Target lax = atomic;
    lax.dma.atom = 1;
    CHECK(mentions(fault_unless_planned_for(atomic, lax, small_cnn()), "multiple of the 32 bytes"));
    for (const Program plan = plan_for(atomic, small_cnn()); const Task& task : plan.tasks())
      CHECK((runs_on_cores(task.kernel->kind) || task.kernel->signature.starts_with("Identity")));
  }
}

TEST_CASE("no tile is longer than the chip takes, and what cannot be cut falls to the host") {
  Target narrow = roomy;
  narrow.max_tile_extent = 7;
  CHECK(mentions(fault_unless_planned_for(narrow, roomy, small_cnn()), "and tiny takes 7"));
  CHECK(plan_for(narrow, conv_stack(1, 16, 2)).summary().host_kernels == 0);
  narrow.max_tile_extent = 2;
  CHECK(plan_for(narrow, conv_stack(1, 16, 2)).summary().host_kernels == 2);
}

TEST_CASE("depthwise filters can have a layout of their own") {
  Target lax = roomy;
  lax.layouts.filters = "OIHW4o4i";
  Target strict = lax;
  strict.layouts.depthwise_filters = "HWIO";
  CHECK(mentions(fault_unless_planned_for(strict, lax, small_cnn()), "is not in the layout"));
}

TEST_CASE("engines work beside the matrix unit, and a partial block can cost a whole one") {
  ExampleBuilder b;
  const Example example = b.finish("layer", {b.op("Relu", {b.matmul(b.data({16, 16}), 8)})});
  Target target = roomy;
  target.cores = 1;
  target.tile_cycles = target.task_cycles = 0;
  target.rates = {.dram_bytes = 1e9, .l2_bytes = 1e9, .vector_bytes = 1e9, .multiply_adds = 4};
  CHECK(cycles_on(target, example) == doctest::Approx(16 * 16 * 8 / 4.0).epsilon(0.001));
  for (const auto& [rate, cycles] : {std::pair(0.5, 512), {0.125, 1024}}) {
    const std::array engines{VectorEngine{"rectifier", rate, rectifiers}};
    Target overlapping = target;
    overlapping.engines = engines;
    CHECK(cycles_on(overlapping, example) == doctest::Approx(cycles).epsilon(0.001));
  }
  target.matrix_block = {1, 32, 16};
  target.padded_products = true;
  CHECK(cycles_on(target, example) == doctest::Approx(16 * 32 * 16 / 4.0).epsilon(0.001));
}

TEST_CASE("fitting finds the rates of the chip that was measured") {
  Target assumed = roomy;
  assumed.l2_size = 0;
  assumed.rates.multiply_adds = 16;
  const Program program = plan_for(assumed, small_cnn(), {.fusion = false});
  Target real = assumed;
  real.task_cycles = 700;
  std::vector<MeasuredTask> measured;
  for (const Task& task : program.tasks()) {
    Workload work = *task.workload;
    work.busy[Workload::matrix] *= 4;
    measured.push_back({measured.size(), work.cycles(real)});
  }
  const FittedChip fitted = fit_rates(program, measured);
  CHECK(fitted.error_before > 0.5);
  CHECK(fitted.error_after < 0.02);
  CHECK(fitted.target.rates.multiply_adds == doctest::Approx(4).epsilon(0.05));
  CHECK(fitted.target.task_cycles == doctest::Approx(700).epsilon(0.1));
  CHECK(fitted.target.rates.l2_bytes == assumed.rates.l2_bytes);
  measured.push_back({999, 1});
  CHECK(mentions(failure(ErrorKind::bad_argument, [&] { return fit_rates(program, measured); }),
                 "there is no task 999"));
}

}  // namespace
}  // namespace fusile::test
