#include "failure.hpp"
#include "fusile/backend/cpu/executor.hpp"
#include "fusile/hardware/ascend.hpp"
#include "fusile/hardware/cpu.hpp"
#include "fusile/tiling/tilers.hpp"
#include "support/chips.hpp"

namespace fusile {
namespace test {

struct RowChip : TinyChip {};

}  // namespace test

/// One row to a tile, on one core.
template <>
struct Tiler<test::RowChip, OpClass::normalization> {
  static TilingResult tile(const TilingRequest& request) {
    const auto& axes = request.problem.axes;
    return {
        {{{axes[0].extent, axes[0].extent, 1}, {axes[1].extent, axes[1].extent, axes[1].extent}},
         {0, 1}},
        {},
        7};
  }
};

namespace test {
namespace {

/// y = f(x), on `count` 16-bit floats.
constexpr TileLoop static_loop(std::int64_t count) {
  using Role = TilingProblem::Role;
  TilingProblem problem;
  problem.axes.push_back({count});
  problem.order.push_back(0);
  for (const Role role : {Role::loaded, Role::stored}) {
    problem.operands.push_back({.element_size = 2, .role = role, .compute_cycles = 0.02});
    problem.operands.back().axes.push_back({count, AxisAccess::same(0)});
  }
  return tile_vectors(problem, target_of<hardware::Ascend910>)->loops[0];
}

static_assert(static_loop(100).blocks() == 1 || static_loop(100).block % 16 == 0);
static_assert(static_loop(10'000'000).blocks() == 32);
static_assert(static_loop(10'000'000).tile * 2 * 4 <= 256_KiB, "two copies of both tiles fit");
static_assert(target_of<TinyChip>.scope_members == 32 && target_of<RichChip>.l1_size == 8_KiB);

/// Copies `x`, and takes any number of further operands.
struct FirstOf {
  static constexpr std::string_view domain = "test";
  static constexpr std::string_view name = "FirstOf";
  static constexpr std::array operands{operand("x"), operand("others").optional_variadic()};
  static constexpr OpClass op_class = OpClass::elementwise;

  static TensorTypes infer(const Signature& node) { return {node.type(0)}; }
  static std::optional<IndexMap> index_map(const Signature& node,
                                           std::span<const TensorType> /*results*/) {
    return IndexMap{std::vector(node.operands.size(), Access{AxisAccess::same(0)})};
  }
  static void evaluate(const Call& call) { copy(call.input(0), call.output()); }
};

Example softmax_example() {
  ExampleBuilder b;
  return b.finish("softmax", {b.op("Softmax", {b.data({12, 50})})});
}

CompileOptions with_tiler(std::string_view name, TilerFunction tiler) {
  CompileOptions options;
  options.tilers.add(name, std::move(tiler));
  return options;
}

}  // namespace

TEST_CASE("work is shared evenly, in tiles with halos, tails and two buffers") {
  const Example example = conv_stack(1, 31, 1);
  const Program program = plan(example, {.cores = 4, .ub_size = 16_KiB});
  const TileProgram& kernel = program.tasks()[0].kernel->program;
  CHECK(kernel.block_count() == 4);
  CHECK(takes_several_tiles(program.tasks()[0]));
  CHECK(std::any_of(kernel.buffers.begin(), kernel.buffers.end(),
                    [](const Buffer& buffer) { return buffer.copies == 2; }));
  check_simulates(example, program);
}

TEST_CASE("a long sum is shared among cores only where they can add atomically") {
  ExampleBuilder b;
  const Example example = b.finish("sum", {b.reduce("ReduceMean", b.data({1, 30000}, 0, 2), {1})});
  const Program atomic = plan<RichChip>(example);
  CHECK(atomic.tasks()[0].block_count() == 3);
  CHECK(atomic.tasks()[0].arguments.back().zeroed);
  check_simulates(example, atomic);
  const Program plain = plan(example);
  CHECK(plain.tasks()[0].block_count() == 1);
  CHECK(to_string(plain).find("ReduceMean.update") != std::string::npos);
  check_simulates(example, plain);
}

TEST_CASE("a reduction over three axes keeps its temporaries within a cache") {
  ExampleBuilder b;
  const ValueId centred = b.op("Sub", {b.data({16, 16, 16, 16}), b.data({1, 16, 1, 1})});
  const Example example =
      b.finish("variance", {b.reduce("ReduceMean", b.op("Mul", {centred, centred}), {0, 2, 3})});
  const Program program = plan<hardware::Cpu>(example, {.ub_size = 64_KiB});
  CHECK(program.summary().kernels == 1);
  CHECK(program.summary().ub_peak_bytes <= 64_KiB);
  CHECK(mismatch(example, cpu::Executor(program).run(example.inputs)) == "");
}

TEST_CASE("a gather moves only the rows that it reads") {
  ExampleBuilder b;
  const ValueId rows = b.data(Tensor(DType::int64, {3}, std::vector{900, 5, -1}));
  const Example example = b.finish("gather", {b.op("Gather", {b.weights({1000, 16}), rows})});
  const Program program = plan(example);
  CHECK(program.summary().dram_floor_bytes == (3 * 8) + (2 * 3 * 16 * 4));
  CHECK(program.summary().dram_bytes == program.summary().dram_floor_bytes);
  check_simulates(example, program);
}

TEST_CASE("what cannot fit is itemised, with the size that would do") {
  ExampleBuilder b;
  const ValueId x = b.data({1, 2, 40, 40});
  const auto pool = [&](std::int64_t side) {
    return b.op("LpPool", {x}, {{"kernel_shape", {side, side}}});
  };
  // The first pool does not fit either, but the second decides the size.
  const Example example = b.finish("pools", {pool(17), pool(20)});
  CHECK(failure(ErrorKind::does_not_fit, [&] { return plan(example, {.ub_size = 1_KiB}); }) ==
        "node LpPool_1: its smallest tiles need 1.6 KiB of UB, and tiny has 1 KiB "
        "(output [1, 1, 1, 1] 32 B, input [1, 1, 20, 20] 1.6 KiB); it fits with 1632 bytes of UB");
  check_simulates(example, plan(example, {.ub_size = 1632}));
  CHECK(failure(ErrorKind::bad_argument, [&] { return plan(example, {.cores = 0}); }) ==
        "a chip needs at least one core");
}

TEST_CASE("a chip's own tiler is found by specialisation") {
  const Example example = softmax_example();
  const Program program = plan<RowChip>(example);
  CHECK(program.tasks()[0].kernel->tiling_key == 7);
  CHECK(program.tasks()[0].kernel->program.loops[0] == TileLoop{12, 12, 1});
  check_simulates(example, program);
}

TEST_CASE("a tiler registered by name sees its arguments, and its answer reaches the task") {
  const Example example = conv_stack(1, 6, 2);
  const Program program = plan(example, with_tiler("Conv", [](const TilingRequest& request) {
                                 const auto& weights =
                                     std::get<TensorDescription>(request.inputs[1]);
                                 CHECK(weights.constant != nullptr);
                                 CHECK(request.outputs[0].extents == Extents{1, 6, 6, 8});
                                 CHECK(request.outputs[0].original_extents == Extents{1, 8, 6, 6});
                                 std::optional<TilingResult> result = default_tiler(request);
                                 result->workspaces = {1000};
                                 result->data = TilingData().append(std::int32_t{5}).append(0.5F);
                                 return result;
                               }));
  const Task& task = program.tasks()[1];
  CHECK(task.workspaces.at(0).size == 1000);
  CHECK_FALSE(task.workspaces[0].overlaps(task.arguments[0].span()));
  auto reader = task.kernel->tiling_data.reader();
  CHECK(failure(ErrorKind::bad_argument, [&] { return reader.next<float>(); }) ==
        "value 0 of the tiling data has another type");
  CHECK(reader.next<std::int32_t>() == 5);
  CHECK(reader.next<float>() == 0.5F);
  CHECK(failure(ErrorKind::bad_argument, [&] { return reader.next<float>(); }) ==
        "the tiling data has only 2 values");
  check_simulates(example, program);
}

TEST_CASE("a tiler gets an optional list of operands as a list") {
  ExampleBuilder b;
  const Example example =
      b.finish("first", {b.add<FirstOf>({b.data({8}), b.data({8}), b.data({8})})});
  std::size_t listed = 0;
  const auto tiler = [&](const TilingRequest& request) {
    if (const auto* list = std::get_if<std::vector<TensorDescription>>(&request.inputs[1]))
      listed = list->size();
    return default_tiler(request);
  };
  check_simulates(example, plan(example, with_tiler("FirstOf", tiler)));
  CHECK(listed == 2);
}

TEST_CASE("a tiler's bad answer is refused") {
  const auto refusal = [](TileLoop rows, TileLoop columns) {
    const auto tiler = [=](const TilingRequest&) {
      return TilingResult{{{rows, columns}, {0, 1}}};
    };
    return failure(ErrorKind::bad_argument,
                   [&] { return plan(softmax_example(), with_tiler("Softmax", tiler)); });
  };
  CHECK(
      refusal({12, 12, 12}, {50, 50, 50}) ==
      "node Softmax_0: the tiler for Softmax chose tiles that need 4.7 KiB of UB; 4 KiB available");
  CHECK(refusal({12, 12, 1}, {50, 50, 25}).ends_with("divided axis 1, which must stay whole"));
  CHECK(refusal({12, 4, 6}, {50, 50, 50})
            .ends_with("1 <= tile <= block <= extent = 12 along axis 0"));
}

}  // namespace test
}  // namespace fusile
