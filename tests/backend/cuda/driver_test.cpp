#include <dlfcn.h>

#include <algorithm>

#include "gpu_check.hpp"
#include "mock/driver.hpp"
#include "support/scratch.hpp"

namespace fusile::test {
namespace {

/// Once it is open, it is what the name libcuda.so.1 finds, even beside a real driver.
MockDriver& fresh_driver(int capability = 90) {
  void* const library = dlopen(FUSILE_MOCK_DRIVER, RTLD_NOW);
  REQUIRE(library != nullptr);
  MockDriver& driver =
      *reinterpret_cast<decltype(&fusile_mock_driver)>(dlsym(library, "fusile_mock_driver"))();
  return driver = {capability};
}

Example small_convolution() {
  ExampleBuilder b;
  const ValueId x = b.conv(b.data({1, 8, 23, 23}), 256, 1);
  return b.finish("", {b.conv(x, 64, 3, {{"pads", Extents(4, 1)}})});
}

TEST_CASE("a program is one graph of dependent launches, and no failure of the driver leaks" *
          doctest::skip(uses_card())) {
  const Example example = small_convolution();
  MockDriver& driver = fresh_driver();
  const Program program = compile("cuda", example.graph, {.precision = Precision::mixed_fp16});
  CHECK(program.target().cores == 20);
  const ScratchFolder cache;
  const auto run = [&] {
    Session session(program, {.cache_dir = cache.path()});
    session.run(example.inputs);
    session.run(example.inputs);
  };
  fresh_driver();
  run();
  CHECK(driver.complaints == std::vector<std::string>());
  CHECK(driver.live == 0);
  CHECK(driver.graphs == 1);
  CHECK(driver.maps == 2);
  CHECK(driver.launches.size() == program.tasks().size());
  CHECK(std::ranges::all_of(driver.launches, &MockDriver::Launch::dependent));
  CHECK(driver.launches.back().cluster > 1);

  for (int call = 1, calls = driver.calls; call <= calls; ++call) {
    fresh_driver().failing_call = call;
    INFO(call);
    CHECK_THROWS_WITH_AS(run(), doctest::Contains(": out of memory (CUDA error 2)"), Error);
    CHECK(driver.live == 0);
    CHECK(driver.complaints == std::vector<std::string>());
  }
}

TEST_CASE("tuning times a product's other tiles on the card" * doctest::skip(uses_card())) {
  ExampleBuilder b;
  const Graph graph = b.finish("", {b.matmul(b.data({128, 512}), 128)}).graph;
  const MockDriver& driver = fresh_driver();
  CompileOptions options{.precision = Precision::mixed_fp16};
  options.auto_tune = true;
  options.on_warning = [](std::string_view warning) { FAIL_CHECK(warning); };
  std::ignore = compile("cuda", graph, options);
  const auto [least, most] = std::ranges::minmax(driver.launches, {}, &MockDriver::Launch::cluster);
  CHECK(least.cluster < most.cluster);
  CHECK(driver.live == 0);
}

TEST_CASE("a plan is for the card at hand, and another card refuses what it cannot run" *
          doctest::skip(uses_card())) {
  ExampleBuilder b;
  const Example example = b.finish("", {b.op("Relu", {b.data({8})})});
  const Program for_hopper = gpu_program(example.graph);
  fresh_driver(75);
  CHECK_THROWS_WITH_AS(Session{for_hopper}, "the Mock is sm_75, and fusile needs sm_80 or later",
                       Error);
  MockDriver& driver = fresh_driver(86);
  CHECK_THROWS_WITH_AS(Session{for_hopper},
                       "the program is for sm_90a, and the Mock is sm_86; compile it here, or with "
                       "--isa sm_80",
                       Error);
  Session session(compile("cuda", example.graph));
  session.run(example.inputs);
  CHECK(session.runner().instruction_set() == "sm_86");
  CHECK(!driver.launches.at(0).dependent);
}

TEST_CASE("a caller's buffers are recorded once, and run on the caller's stream" *
          doctest::skip(uses_card())) {
  ExampleBuilder b;
  const MockDriver& driver = fresh_driver();
  cuda::Executor executor(gpu_program(b.finish("", {b.op("Relu", {b.data({8})})}).graph));
  alignas(16) std::array<std::array<float, 8>, 3> buffers{};
  int stream = 0;
  for (const std::size_t output : {1, 2, 1, 2}) {
    executor.launch(std::array<const void*, 1>{buffers.data()},
                    std::array<void*, 1>{&buffers[output]}, &stream);
  }
  CHECK(driver.graphs == 2);
  CHECK(driver.last_stream == &stream);
}

}  // namespace
}  // namespace fusile::test
