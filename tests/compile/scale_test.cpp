// Long and wide graphs, and the sharing of work between like kernels that makes them cheap.
#include <set>

#include "fusile/backend/cpu/executor.hpp"
#include "fusile/hardware/cpu.hpp"
#include "support/chips.hpp"
#include "support/quick_run.hpp"

namespace fusile::test {
namespace {

std::size_t distinct_kernels(const Program& program) {
  std::set<const Kernel*> kernels;
  for (const Task& task : program.tasks()) kernels.insert(task.kernel.get());
  return kernels.size();
}

void check_runs_everywhere(const Example& example, const CompileOptions& options = {}) {
  check_simulates(example, plan<RichChip>(example, options));
  cpu::Executor executor(plan<hardware::Cpu>(example, options));
  CHECK(mismatch(example, executor.run(example.inputs)) == "");
}

}  // namespace

TEST_CASE("a long chain keeps all its origins, and needs no deep stack") {
  const std::size_t length = case_count(50'000);
  ExampleBuilder b;
  ValueId x = b.data({4});
  for (std::size_t node = 0; node < length; ++node)
    x = b.op(node < length / 2 ? "Relu" : "Neg", {x});
  const Example example = b.finish("chain", {x});
  const Program program = plan(example);
  std::size_t origins = 0;
  for (const Task& task : program.tasks()) origins += task.origins.size();
  CHECK(origins == length);
  CHECK(distinct_kernels(program) <= 3);
  check_simulates(example, program);
}

TEST_CASE("nodes that differ in any one way do not share a kernel") {
  ExampleBuilder b;
  const ValueId x = b.data({3, 8});
  const ValueId y = b.data({3, 8});
  const auto scaled_difference = [&](ValueId first, ValueId second, ValueId factor) {
    const ValueId difference = b.op("Sub", {first, second});
    return std::pair(difference, b.op("Div", {difference, b.op("Exp", {factor})}));
  };
  const auto [also_read, quotient] = scaled_difference(y, x, y);
  const Example example = b.finish(
      "near twins",
      {b.op("LeakyRelu", {x}, {{"alpha", 0.25}}), b.op("LeakyRelu", {x}, {{"alpha", 0.5}}),
       b.op("Pad", {x, b.integers({0, 2, 0, 0})}), b.op("Pad", {x, b.integers({0, 0, 0, 2})}),
       b.op("Max", {x, x, y}), b.op("Max", {x, y, y}), b.op("Min", {x, x}), b.op("Min", {x, y}),
       scaled_difference(x, y, x).second, also_read, quotient});
  check_runs_everywhere(example);
  check_runs_everywhere(example, {.fusion = false});
}

TEST_CASE("a tiler is asked about each of two like nodes, and each gets its own answer") {
  ExampleBuilder b;
  const Example example =
      b.finish("twins", {b.with("Pow", b.data({8}), 3), b.with("Pow", b.data({8}), 5)});
  CompileOptions options;
  options.tilers.add("Pow", [](const TilingRequest& request) {
    std::optional<TilingResult> result = default_tiler(request);
    const Constant* exponent = std::get<TensorDescription>(request.inputs[1]).constant;
    result->key = static_cast<std::uint64_t>(exponent->evaluate().values<double>().front());
    return result;
  });
  const Program program = plan(example, options);
  REQUIRE(program.tasks().size() == 2);
  CHECK(program.tasks()[0].kernel->tiling_key == 3);
  CHECK(program.tasks()[1].kernel->tiling_key == 5);
}

TEST_CASE("members that lie far apart fuse, unless a long path joins them") {
  ExampleBuilder b;
  const ValueId early = b.op("Tanh", {b.data({2, 8})});
  const ValueId apart = b.op("Exp", {b.data({2, 8})});
  ValueId x = early;
  for (int node = 0; node < 100; ++node) x = b.op("Softmax", {x});
  const Example example = b.finish("far", {b.op("Sub", {early, x}), b.op("Div", {x, apart})});
  const Program program = plan(example, {.disabled = {"reduce_elemwise", "elemwise_reduce"}});
  CHECK(mentions(kernel_list(program), "Exp+Div"));
  CHECK(program.summary().kernels == 103);
  check_simulates(example, program);
}

TEST_CASE("a task waits for an early one on another stream, however many lie between") {
  ExampleBuilder b;
  const ValueId early = b.op("Tanh", {b.data({2, 8})});
  ValueId x = b.data({2, 8});
  for (int node = 0; node < 1100; ++node) x = b.op("Neg", {x});
  const Example example = b.finish("lead", {x, early, b.add<Reverse>({early})});
  const Program program = plan<RichChip>(example, {.fusion = false});
  REQUIRE(program.tasks().back().stream != program.tasks().front().stream);
  check_simulates(example, program);
}

TEST_CASE("a sum of more operands than UB holds goes to the device's CPU") {
  ExampleBuilder b;
  std::vector<ValueId> terms(300);
  for (ValueId& term : terms) term = b.data({2, 8});
  const Example example = b.finish("sum", {b.op("Sum", terms)});
  CHECK(plan<RichChip>(example).summary().scalar_kernels == 1);
  check_runs_everywhere(example);
}

}  // namespace fusile::test
