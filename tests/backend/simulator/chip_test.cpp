// Each trait: the planner obeys it, and the simulator faults on a plan that does not.
#include "fusile/program/dma.hpp"
#include "fusile/tiling/cost.hpp"
#include "support/targets.hpp"

namespace fusile::test {
namespace {

constexpr Target tiny_target = target_of<TinyChip>;
constexpr Target rich = target_of<RichChip>;

template <class Kind>
std::size_t count_instructions(const Program& program) {
  std::size_t count = 0;
  for (const Task& task : program.tasks()) {
    for (const Instruction& instruction : task.kernel->program.body)
      count += std::holds_alternative<Kind>(instruction) ? 1 : 0;
  }
  return count;
}

constexpr auto matrix_and_vector_steps = std::to_array<SupportedOperator>({{"MatMul"},
                                                                           {"Add"},
                                                                           {"Sub"},
                                                                           {"Mul"},
                                                                           {"Div"},
                                                                           {"Sqrt"},
                                                                           {"Exp"},
                                                                           {"Erf"},
                                                                           {"Where"},
                                                                           {"Cast"},
                                                                           {"ReduceMax"},
                                                                           {"ReduceSum"},
                                                                           {"ReduceMean"},
                                                                           {"Gather"}});

struct Picky : TinyChip {
  static bool accepts_scope(const Graph& /*graph*/, std::span<const NodeId> members) {
    return members.size() <= 2;
  }
};

/// Its columns are dear, so it takes as few at a time as it can.
struct NarrowTiles : TinyChip {
  static double estimate_cycles(const TilingProblem& problem, const Tiling& tiling,
                                const Target& target) {
    const double width = problem.anchor == "Relu" ? static_cast<double>(tiling.loops[1].tile) : 1;
    return default_cycles(problem, tiling, target) * width * width;
  }
};

}  // namespace

TEST_CASE("buffers keep out of reserved bytes, to their alignment, and copies to their own banks") {
  const Example example = conv_stack(1, 16, 2);
  Target strict = tiny_target;
  strict.ub = {.name = "SRAM", .reserved = 500};
  CHECK(mentions(fault_unless_planned_for(strict, tiny_target, example),
                 "in the reserved bytes of SRAM"));
  strict.ub = {.alignment = 256};
  CHECK(mentions(fault_unless_planned_for(strict, tiny_target, example), "multiples of 256"));

  Target lax = tiny_target;
  lax.cores = 1;
  lax.ub_size = 16_KiB;
  strict = lax;
  strict.ub_size = 32_KiB;
  strict.ub = {.banks = 2};
  const Example doubled = conv_stack(1, 31, 1);
  CHECK(mentions(fault_unless_planned_for(strict, lax, doubled),
                 "of UB holds both a first and a second copy"));
  CHECK(mentions(to_string(plan_for(strict, doubled)), " and +"));
}

TEST_CASE("a misfit counts the reserved bytes, under the memory's own name") {
  Target target = tiny_target;
  target.ub = {.name = "SRAM", .reserved = 4032};
  const std::string message =
      failure(ErrorKind::does_not_fit, [&] { return plan_for(target, conv_stack(1, 4, 1)); });
  CHECK(mentions(message, "of SRAM, and tiny has 4 KiB (reserved 4 KiB, output"));
}

TEST_CASE("filters go to the weight buffer") {
  Target strict = rich;
  strict.weight_buffer_size = 1_KiB;
  CHECK(mentions(fault_unless_planned_for(strict, rich, conv_stack(1, 8, 1)),
                 "in weight buffer, not in L1"));
}

TEST_CASE("a tile is staged where no single transfer reaches") {
  using enum Memory;
  const Example example = small_cnn();
  Target strict = rich;
  strict.transfers = {{global, l1}, {l1, ub}, {ub, l1}, {l1, global}, {l0c, ub}};
  CHECK(mentions(fault_unless_planned_for(strict, rich, example),
                 "tiny has no transfer from global to UB"));
  CHECK(count_instructions<Move>(plan_for(strict, example)) > 0);
  CHECK(count_instructions<Move>(plan_for(rich, example)) == 0);
}

TEST_CASE("where sums cannot reach UB, a product has no epilogue") {
  using enum Memory;
  const Example example = conv_stack(1, 8, 1);
  Target strict = rich;
  strict.transfers = {{global, l1}, {global, ub}, {ub, global}, {l0c, global}};
  CHECK(mentions(fault_unless_planned_for(strict, rich, example), "no transfer from L0C to UB"));
  CHECK(kernel_list(plan_for(strict, example)) == "Conv Relu");
}

TEST_CASE("transfers are cut to the rank and strides of the DMA") {
  const Example example = conv_stack(1, 16, 2);
  Target strict = tiny_target;
  strict.dma = {.rank = 1};
  CHECK(mentions(fault_unless_planned_for(strict, tiny_target, example),
                 "and the DMA of tiny takes 1"));
  strict.dma = {.max_stride = 100};
  CHECK(mentions(fault_unless_planned_for(strict, tiny_target, example), "beyond the DMA of tiny"));

  ExampleBuilder b;
  const Example reversed =
      b.finish("reversed", {b.op("Relu", {b.slice(b.data({6, 8}), 0, 5, -7, -1)})});
  strict.dma = {.min_stride = 0};
  CHECK(mentions(fault_unless_planned_for(strict, tiny_target, reversed), "a stride of -32 bytes"));
}

TEST_CASE("a descriptor covers as much as it may") {
  // Rows 1 to 3 and columns 2 to 5 of two 5 x 8 matrices.
  const Argument argument{
      .dtype = DType::float32, .box = {{0, 0, 0}, {2, 5, 8}}, .strides = {40, 8, 1}};
  std::vector<std::string> listed;
  for_each_descriptor(
      argument, {{0, 1, 2}, {2, 3, 4}}, {.layout = {0, 1, 2}}, {0}, [&](const DmaDescriptor& one) {
        REQUIRE(one.axes.size() == 1);
        listed.push_back(detail::join_text(one.outside, '>', one.inside, ' ', one.axes[0].count,
                                           'x', one.row, " by ", one.axes[0].outside));
      });
  CHECK(detail::join_text(listed) == "[40>0 3x16 by 32, 200>48 3x16 by 32]");
}

TEST_CASE("each wait is needed, and a chip without overlap has none") {
  const Example example = conv_stack(1, 16, 1);
  const Program program = plan(example);
  const Kernel& whole = *program.tasks()[0].kernel;
  std::size_t waits = 0;
  for (std::size_t at = 0; at < whole.program.body.size(); ++at) {
    if (!std::holds_alternative<Wait>(whole.program.body[at])) continue;
    ++waits;
    Kernel kernel = whole;
    kernel.program.body.erase(kernel.program.body.begin() + static_cast<std::ptrdiff_t>(at));
    detail::ProgramParts parts = program.parts();
    parts.tasks[0].kernel = std::make_shared<const Kernel>(kernel);
    CHECK(mentions(
        failure(ErrorKind::fault, [&] { return Simulator(Program(parts)).run(example.inputs); }),
        "a wait is missing"));
  }
  CHECK(waits >= 4);
  Target plain = tiny_target;
  plain.double_buffering = false;
  CHECK(count_instructions<Wait>(plan_for(plain, example)) == 0);
}

TEST_CASE("a chip with only matrix and vector steps runs a transformer on the device") {
  const Example example = transformer_layer();
  Target strict = rich;
  strict.operators = matrix_and_vector_steps;
  CHECK(
      mentions(fault_unless_planned_for(strict, rich, example), "tiny has no LayerNormalization"));
  CHECK(mentions(kernel_list(plan_for(rich, example)), "ScaledAttention"));
  const Summary summary = plan_for(strict, example).summary();
  CHECK(summary.host_kernels + summary.scalar_kernels == 0);
}

TEST_CASE("what cannot run falls to the host, with its reason") {
  const auto reason = [](const Target& target) {
    const Example example = conv_stack(1, 4, 1);
    const Program program = plan_for(target, example);
    check_simulates(example, program);
    CHECK(program.tasks()[0].kernel->kind == KernelKind::host);
    return program.tasks()[0].fallback_reason;
  };
  Target target = tiny_target;
  target.operators = matrix_and_vector_steps;
  CHECK(reason(target) == "tiny has no Conv");
  const auto misspelt = std::to_array<SupportedOperator>({{"conv"}});
  target.operators = misspelt;
  CHECK(reason(target) == "tiny has no Conv, but lists conv");
  const auto halves = std::to_array<SupportedOperator>({{"Conv", {DType::float16}}});
  target.operators = halves;
  CHECK(reason(target) == "tiny has no Conv for float32");
  target = tiny_target;
  target.dtypes = {DType::int8};
  CHECK(reason(target) == "tiny has no Conv for float32");
  target = tiny_target;
  target.accumulator_dtypes = {DType::int32, DType::float16};
  CHECK(reason(target) == "tiny has no accumulator for float32");
  target = tiny_target;
  target.supports = [](const OpInfo& /*op*/, const Signature& node) { return !node.has(2); };
  CHECK(reason(target) == "tiny has no Conv for these operands and attributes");
  CHECK(mentions(to_string(plan_for(target, conv_stack(1, 4, 1))), "because tiny has no Conv"));
}

TEST_CASE("sums have the accumulator's type") {
  Target strict = rich;
  strict.accumulator_dtypes = {DType::float64};
  CHECK(mentions(fault_unless_planned_for(strict, rich, conv_stack(1, 6, 1)),
                 "no accumulator for float32"));
}

TEST_CASE("a scope that the backend refuses is split") {
  ExampleBuilder b;
  ValueId x = b.conv(b.data({1, 2, 6, 6}), 2, 3);
  for (const char* name : {"Relu", "Exp", "Neg", "Tanh"}) x = b.op(name, {x});
  const Example example = b.finish("chain", {x});
  CHECK(kernel_list(plan(example)) == "Conv+Relu+Exp+Neg+Tanh");
  const Program program = plan<Picky>(example);
  CHECK(kernel_list(program) == "Conv+Relu Exp+Neg Tanh");
  check_simulates(example, program);
}

TEST_CASE("the backend's cost model chooses the tiles, and must give a number") {
  ExampleBuilder b;
  const Example example = b.finish("relu", {b.op("Relu", {b.data({64, 256})})});
  const Program own = plan<NarrowTiles>(example);
  const auto width = [](const Program& program) {
    return program.tasks()[0].kernel->program.loops[1].tile;
  };
  CHECK(width(own) <= 16);
  CHECK(width(plan(example)) > 16);
  check_simulates(example, own);
  Target broken = tiny_target;
  broken.estimate_cycles = [](const TilingProblem&, const Tiling&, const Target&) { return -1.0; };
  CHECK(mentions(failure(ErrorKind::bad_argument, [&] { return plan_for(broken, example); }),
                 "the cost model of tiny gave -1 cycles"));
}

TEST_CASE("nonsense in a target is refused") {
  const auto refusal = [](const auto& change) {
    Target target = rich;
    change(target);
    return failure(ErrorKind::bad_argument, [&] { return plan_for(target, conv_stack(1, 4, 1)); });
  };
  CHECK(mentions(refusal([](Target& t) { t.transfers = {{Memory::global, Memory::ub}}; }),
                 "transfers must lead"));
  CHECK(mentions(refusal([](Target& t) { t.l1.reserved = t.l1_size; }), "reserved bytes"));
  CHECK(mentions(refusal([](Target& t) { t.ub.banks = 0; }), "at least one bank"));
  CHECK(mentions(refusal([](Target& t) { t.l0c.alignment = 48; }), "powers of two"));
  CHECK(mentions(refusal([](Target& t) { t.dma.rank = 0; }), "dma needs a rank"));
  CHECK(mentions(
      refusal([](Target& t) { t.requantization.rounding = Requantization::Rounding::twice; }),
      "rounds twice"));
  for (const char* name : {"NCH", "NCHH", "NC1HWC0", "NCHW16", "NCHWc", "NCHW16n", "NCHW4c4c",
                           "NCHW016c", "NCHW16o"}) {
    CAPTURE(name);
    CHECK(mentions(refusal([&](Target& t) { t.layouts.feature_maps = name; }),
                   "a layout is each of its capitals"));
  }
}

}  // namespace fusile::test
