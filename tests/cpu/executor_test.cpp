#include <thread>

#include "kernel_check.hpp"

namespace fusile::test {
namespace {

Example small_network() {
  ExampleBuilder b;
  const ValueId x = b.op("Relu", {b.conv(b.data({2, 3, 17, 17}), 24, 3, {}, true)});
  const ValueId y = b.op("Add", {x, b.conv(x, 24, 3, {{"pads", Extents(4, 1)}})});
  return b.finish("network", {b.matmul(b.reshape(b.op("GlobalAveragePool", {y}), {2, 24}), 10)});
}

TEST_CASE("clones run at once, each on its own inputs") {
  const Example example = small_network();
  cpu::Executor first(compile("cpu", example.graph, {.cores = 2}));
  std::vector<cpu::Executor> clones;
  std::vector<std::vector<NamedTensor>> inputs;
  std::vector<Tensor> expected;
  Random random(7);
  for (int clone = 0; clone < 3; ++clone) {
    clones.push_back(first.clone());
    inputs.push_back(
        {{example.inputs[0].name, random_tensor(random, DType::float32, {2, 3, 17, 17})}});
    expected.push_back(first.run(inputs.back())[0].tensor);
  }
  std::vector<int> wrong(clones.size());
  std::vector<std::thread> threads;
  threads.reserve(clones.size());
  for (std::size_t index = 0; index < clones.size(); ++index) {
    threads.emplace_back([&, index] {
      for (int run = 0; run < 10; ++run)
        wrong[index] += clones[index].run(inputs[index])[0].tensor == expected[index] ? 0 : 1;
    });
  }
  for (std::thread& thread : threads) thread.join();
  CHECK(wrong == std::vector(clones.size(), 0));
}

TEST_CASE("the number of threads does not change a bit of the result") {
  const Example example = small_network();
  const Program program = compile("cpu", example.graph, {.cores = 4});
  const std::vector<NamedTensor> alone = cpu::Executor(program, {.threads = 1}).run(example.inputs);
  CHECK(mismatch(example, alone) == "");
  for (const int threads : {2, 5}) {
    CHECK(cpu::Executor(program, {.threads = threads}).run(example.inputs)[0].tensor ==
          alone[0].tensor);
  }
}

TEST_CASE("a lent pool runs the blocks") {
  struct Backwards final : cpu::ThreadPool {
    [[nodiscard]] std::size_t size() const override { return 3; }
    void run(std::size_t count, Job job, void* context) override {
      for (jobs += count; count > 0; --count) job(context, count - 1);
    }
    std::size_t jobs = 0;
  };
  const Example example = small_network();
  const auto pool = std::make_shared<Backwards>();
  cpu::Executor executor(compile("cpu", example.graph, {.cores = 3}), {.pool = pool});
  pool->jobs = 0;
  CHECK(mismatch(example, executor.run(example.inputs)) == "");
  CHECK(pool->jobs > 0);
}

TEST_CASE("an executor refuses what it cannot run") {
  const Example example = small_network();
  const Program program = compile("cpu", example.graph);
  CHECK_THROWS_WITH_AS(cpu::Executor(program, {.instruction_set = "MMX"}),
                       doctest::Contains("no instruction set MMX"), Error);
  CHECK_THROWS_WITH_AS(cpu::Executor(compile("ascend310", example.graph)),
                       doctest::Contains("not for the CPU"), Error);
  CHECK_THROWS_WITH_AS(cpu::Executor(program).run({}), doctest::Contains("is not given"), Error);
}

}  // namespace
}  // namespace fusile::test
