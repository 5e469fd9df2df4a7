#include <atomic>

#include "kernel_check.hpp"

namespace fusile::test {
namespace {

/// The same program on other `Constant` objects, which count how often they are evaluated.
Program with_counted_weights(const Program& program, std::atomic<int>& count) {
  detail::ProgramParts parts = program.parts();
  for (Weight& weight : parts.weights) {
    const Constant real = weight.constant;
    weight.constant = Constant::lazy(real.dtype(), real.extents(), [real, &count] {
      ++count;
      return real.evaluate();
    });
  }
  return Program(std::move(parts));
}

TEST_CASE("programs for different shapes pack their weights once") {
  ExampleBuilder b;
  const ValueId x = b.input("x", {Dim::symbol("rows"), 40});
  const Example example = b.finish(
      "layer", {b.op("PRelu", {b.op("MatMul", {x, b.weights({40, 50})}), b.weights({50})})});
  const auto store = std::make_shared<cpu::WeightStore>();
  const auto executor_for = [&](std::int64_t rows) {
    return cpu::Executor(compile("cpu", example.graph, {.bindings = {.dims = {{"rows", rows}}}}),
                         {.weights = store});
  };
  std::optional<cpu::Executor> first = executor_for(3);
  const Bytes size = store->size();
  CHECK(size >= 41 * 50 * 4);
  std::optional<cpu::Executor> second = executor_for(70);
  CHECK(store->size() == size);
  REQUIRE(second->prepared_weights().size() == 2);
  for (std::size_t index = 0; index < 2; ++index)
    CHECK(second->prepared_weights()[index].data == first->prepared_weights()[index].data);

  first.reset();
  store->trim();
  CHECK(store->size() == size);
  Random random(1);
  const Example given{
      "layer", example.graph, {{"x", random_tensor(random, DType::float32, {70, 40})}}};
  CHECK(mismatch(given, second->run(given.inputs)) == "");
  second.reset();
  store->trim();
  CHECK(store->size() == 0);
}

TEST_CASE("saved weights are used in place, and unsuitable ones never") {
  const Example example = small_network();
  const Program program = compile("cpu", example.graph);
  cpu::Executor original(program);
  const Tensor expected = original.run(example.inputs)[0].tensor;
  std::vector<cpu::PreparedWeight> saved = original.prepared_weights();
  const auto evaluations = [&] {
    std::atomic<int> count;
    const Program loaded = with_counted_weights(program, count);
    const auto store = std::make_shared<cpu::WeightStore>();
    store->add(loaded, saved);
    CHECK(cpu::Executor(loaded, {.weights = store}).run(example.inputs)[0].tensor == expected);
    return count.load();
  };
  CHECK(evaluations() == 0);

  const auto packed = std::find_if(saved.begin(), saved.end(),
                                   [](const auto& entry) { return !entry.packing.empty(); });
  REQUIRE(packed != saved.end());
  const auto index = packed - saved.begin();
  const auto fresh = [&]() -> cpu::PreparedWeight& {
    return (saved = original.prepared_weights())[index];
  };
  fresh().size -= 4;
  CHECK(evaluations() == 1);
  fresh().instruction_set = "MMX";
  CHECK(evaluations() == 1);
  fresh().packing += "?";
  CHECK(evaluations() == 1);
  auto& data = fresh().data;
  data = {data, data.get() + 1};
  CHECK(evaluations() == 1);
  fresh().weight = program.weights().size();
  CHECK_THROWS_WITH_AS(evaluations(), doctest::Contains("has no weight"), Error);
}

}  // namespace
}  // namespace fusile::test
