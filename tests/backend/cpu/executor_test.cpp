#include <atomic>
#include <map>
#include <thread>

#include "fusile/program/views.hpp"
#include "fusile/tiling/cpu_tilers.hpp"
#include "kernel_check.hpp"

namespace fusile::test {
namespace {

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

TEST_CASE("threads make and run executors of one program, sharing a store and a pool") {
  const Example example = small_network();
  const Program program = compile("cpu", example.graph, {.cores = 2});
  const Tensor expected = cpu::Executor(program).run(example.inputs)[0].tensor;
  const cpu::ExecutorOptions options{.pool = cpu::make_thread_pool(2),
                                     .weights = std::make_shared<cpu::WeightStore>()};
  std::atomic<int> wrong;
  std::array<std::thread, 3> threads;
  for (std::thread& thread : threads) {
    thread = std::thread([&] {
      for (int run = 0; run < 4; ++run) {
        wrong += cpu::Executor(program, options).run(example.inputs)[0].tensor == expected ? 0 : 1;
        options.weights->trim();
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  CHECK(wrong.load() == 0);
}

TEST_CASE("executors of one store take turns in one workspace") {
  const Example small = small_network();
  ExampleBuilder b;
  const ValueId wide = b.op("Softmax", {b.matmul(b.data({90, 40}), 300)});
  const Example large = b.finish("large", {b.matmul(wide, 7)});
  const cpu::ExecutorOptions options{.weights = std::make_shared<cpu::WeightStore>()};
  const Program program = compile("cpu", small.graph, {.cores = 1});
  cpu::Executor first(program, options);
  CHECK(mismatch(small, first.run(small.inputs)) == "");
  cpu::Executor second(compile("cpu", large.graph, {.cores = 2}), options);
  CHECK(mismatch(large, second.run(large.inputs)) == "");
  CHECK(mismatch(small, first.run(small.inputs)) == "");
  cpu::Executor third(program, options);
  CHECK(allocations_of_warm_run(third, small) == 0);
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

TEST_CASE("a warm run into the caller's buffers allocates nothing") {
  const Example example = small_network();
  for (const int cores : {1, 3}) {
    const Program program = compile("cpu", example.graph, {.cores = cores});
    cpu::Executor executor(program);
    Buffers buffers(program, example.inputs);
    const std::size_t cold = allocation_count();
    executor.run_into(buffers.inputs, buffers.outputs);
    const std::size_t warm = allocation_count();
    for (int run = 0; run < 20; ++run) executor.run_into(buffers.inputs, buffers.outputs);
    CHECK(allocation_count() - warm == 0);
    CHECK(warm > cold);
    CHECK(mismatch(example, buffers.results) == "");
  }
}

TEST_CASE("the caller's buffers are checked") {
  ExampleBuilder b;
  const Example example = b.finish("sum", {b.op("Add", {b.data({4, 4}), b.data({4, 4})})});
  cpu::Executor executor(compile("cpu", example.graph));
  const auto refuses = [&](const char* reason, const auto& spoil) {
    Buffers buffers(executor.program(), example.inputs);
    spoil(buffers);
    CHECK_THROWS_WITH_AS(executor.run_into(buffers.inputs, buffers.outputs),
                         doctest::Contains(reason), Error);
  };
  refuses("has 2 inputs", [](Buffers& given) { given.inputs.pop_back(); });
  refuses("is not given", [](Buffers& given) { given.outputs[0].data = nullptr; });
  refuses("must be float32", [](Buffers& given) { given.inputs[0].extents = {2, 8}; });
  refuses("must be dense", [](Buffers& given) { given.inputs[1].strides = {1, 4}; });
  refuses("must be aligned", [](Buffers& given) { ++given.inputs[1].data; });
  refuses("overlaps input",
          [](Buffers& given) { given.inputs[1].data = given.outputs[0].data + 60; });
}

TEST_CASE("a variable may stay in the executor") {
  ExampleBuilder b;
  const ValueId total = b.input("total", Shape{3});
  b.output("new_total", b.with("Add", total, 1));
  cpu::Executor executor(compile("cpu", b.finish("count", {}).graph, {.training = true}));
  std::array<float, 3> values{1, 2, 3};
  const auto run = [&](const void* in, void* out) {
    executor.run_into(std::array{in}, std::array{out});
  };
  CHECK_THROWS_WITH_AS(run(nullptr, nullptr), doctest::Contains("is not given"), Error);
  run(values.data(), values.data());
  run(nullptr, nullptr);
  run(nullptr, values.data());
  CHECK(values == std::array<float, 3>{4, 5, 6});
}

TEST_CASE("tasks are timed only on request") {
  const Example example = small_network();
  const Program program = compile("cpu", example.graph, {.cores = 2});
  for (const bool profile : {false, true}) {
    cpu::Executor executor(program, {.profile = profile});
    executor.run(example.inputs);
    CHECK(executor.task_seconds().size() == (profile ? program.tasks().size() : 0));
  }
}

TEST_CASE("high precision convolves directly, for the listed types only") {
  ExampleBuilder b;
  const Example example =
      b.finish("conv", {b.conv(b.data({1, 32, 16, 16}), 32, 3, {{"pads", Extents(4, 1)}})});
  const auto run = [&](const TilerRegistry& tilers) {
    return cpu::Executor(compile("cpu", example.graph, {.cores = 1, .tilers = tilers}))
        .run(example.inputs);
  };
  const auto fast = run({});
  const auto precise = run(cpu::precise_tilers());
  CHECK(mismatch(example, fast, 3e-5) == "");
  CHECK(mismatch(example, precise, 1e-6) == "");
  CHECK(precise[0].tensor != fast[0].tensor);
  CHECK(run(cpu::precise_tilers(std::array{std::string("Conv")}))[0].tensor == precise[0].tensor);
  CHECK(run(cpu::precise_tilers(std::array{std::string("Gemm")}))[0].tensor == fast[0].tensor);
}

TEST_CASE("what the steps of a product hand to each other fits the core's cache") {
  ExampleBuilder b;
  const ValueId x = b.op("Relu", {b.batch_norm(b.data({1, 512, 14, 14}))});
  const Example example = b.finish("prologue", {b.op("Tanh", {b.op("Swish", {b.conv(x, 96, 1)})})});
  const Program program = compile("cpu", example.graph, {.cores = 1, .ub_size = 64_KiB});
  CHECK(program.summary().ub_peak_bytes > 0);
  CHECK(program.summary().ub_peak_bytes <= 64_KiB);
  CHECK(mismatch(example, cpu::Executor(program).run(example.inputs)) == "");
}

TEST_CASE("the plan puts an epilogue where the result lies, and a live value elsewhere") {
  ExampleBuilder b;
  const ValueId product = b.matmul(b.data({40, 32}), 48);
  const ValueId gate = b.op("Tanh", {b.op("Abs", {product})});
  const Example example = b.finish("gated", {b.op("Neg", {b.op("Max", {gate, product})})});
  const Program program = compile("cpu", example.graph, {.cores = 1});
  REQUIRE(program.tasks().size() == 1);
  const Kernel& kernel = *program.tasks()[0].kernel;
  std::map<std::string_view, Bytes> rooms;
  for (const Step& step : steps(kernel))
    rooms[step.op->key.name] = kernel.program.buffers[step.outputs.front()].offset;
  REQUIRE(rooms.size() == 5);
  CHECK(rooms.at("Tanh") == rooms.at("Abs"));
  CHECK(rooms.at("Neg") == rooms.at("Abs"));
  CHECK(rooms.at("Linear") != rooms.at("Abs"));
  check_kernels(example);
}

TEST_CASE("a routine gets a copy of a tile that lies against its grain") {
  ExampleBuilder b;
  const ValueId across = b.op("Neg", {b.transpose(b.data({37, 21}), {1, 0})});
  const ValueId planar = b.op("Tanh", {b.conv(b.data({1, 40, 9, 9}), 24, 1)});
  check_kernels(b.finish("grain", {b.op("Softmax", {across}, {{"axis", 1}}), planar,
                                   b.matmul(b.transpose(b.data({70, 33}), {1, 0}), 20)}));
}

TEST_CASE("an instruction set may be spelt in any letter case") {
  const Program program = compile("cpu", small_network().graph);
  for (const std::string_view name : cpu::instruction_sets()) {
    std::string typed(name == "AVX3" ? "AVX-512" : name);
    for (char& letter : typed) letter = static_cast<char>(std::tolower(letter));
    CHECK(cpu::Executor(program, {.instruction_set = typed}).instruction_set() == name);
  }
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
