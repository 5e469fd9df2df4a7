// No use of a session, an executor or a pool gives a wrong result, or hangs.
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cfenv>
#include <filesystem>
#include <fstream>
#include <thread>

#include "../../../src/backend/cpu/cores.hpp"
#include "failure.hpp"
#include "fusile/compile/generic_session.hpp"
#include "kernel_check.hpp"

namespace fusile::test {
namespace {

Program for_two_cores(const Example& example) {
  return compile("cpu", example.graph, {.cores = 2});
}

/// Whether `test` holds in a forked child, and soon.
bool holds_in_child(const auto& test) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(test() ? 0 : 1);
  }
  int status = 1;
  waitpid(child, &status, 0);
  return status == 0;
}

/// Copies its operand, after calling the test back.
struct CallBack {
  static constexpr std::string_view domain = "test";
  static constexpr std::string_view name = "CallBack";
  static constexpr std::array operands{operand("x")};
  static constexpr OpClass op_class = OpClass::elementwise;
  static inline std::function<void()> hook;

  static TensorTypes infer(const Signature& node) { return {node.type(0)}; }
  static std::optional<IndexMap> index_map(const Signature& /*node*/,
                                           std::span<const TensorType> /*results*/) {
    return IndexMap{{{AxisAccess::same(0)}}};
  }
  static void evaluate(const Call& call) {
    if (hook) hook();
    write(call.output(), read<float>(call.input(0)));
  }
};

Example calling_back() {
  ExampleBuilder b;
  return b.finish("call back", {b.add<CallBack>({b.data({1 << 15})})});
}

void check_callers_take_turns(auto session, const Example& example) {
  std::atomic<int> wrong;
  std::vector<std::jthread> callers;
  std::vector<std::pair<NamedTensor, Tensor>> cases;
  for (Random random(7); cases.size() < 3;) {
    const NamedTensor& usual = example.inputs[0];
    const NamedTensor x{usual.name, random_tensor(random, DType::float32, usual.tensor.extents())};
    cases.emplace_back(x, session.run({&x, 1})[0].tensor);
  }
  callers.reserve(cases.size());
  for (const auto& each : cases) {
    callers.emplace_back([&] {
      for (int run = 0; run < 8; ++run)
        wrong += session.run({&each.first, 1})[0].tensor == each.second ? 0 : 1;
    });
  }
  callers.clear();
  CHECK(wrong.load() == 0);
}

TEST_CASE("threads that run one session take turns") {
  const Example example = small_network();
  check_callers_take_turns(Session(for_two_cores(example)), example);
  check_callers_take_turns(Session(compile("ascend310", example.graph)), example);
  check_callers_take_turns(GenericSession(compile_generic("cpu", example.graph, {})), example);
}

TEST_CASE("a pool's own jobs may run executors on it") {
  struct Server {
    Example example = small_network();
    std::shared_ptr<cpu::ThreadPool> pool = cpu::make_thread_pool(2);
    cpu::Executor executor{for_two_cores(example), {.pool = pool}};
    std::array<std::vector<NamedTensor>, 4> answers;
  } server;
  server.pool->run(
      server.answers.size(),
      [](void* context, std::size_t index) {
        Server& own = *static_cast<Server*>(context);
        own.answers[index] = own.executor.run(own.example.inputs);
      },
      &server);
  for (const auto& answer : server.answers) CHECK(mismatch(server.example, answer) == "");
}

TEST_CASE("an operator that runs its own executor gets an error, on any thread") {
  const Example example = calling_back();
  cpu::Executor executor(for_two_cores(example));
  CallBack::hook = [&] { executor.run(example.inputs); };
  CHECK_THROWS_WITH_AS(executor.run(example.inputs), doctest::Contains("within its own run"),
                       Error);
  CallBack::hook = nullptr;
  CHECK(mismatch(example, executor.run(example.inputs)) == "");
}

TEST_CASE("a forked child runs its parent's session, and destroys it") {
  const Example example = small_network();
  std::optional<Session> session(std::in_place, for_two_cores(example));
  const Tensor expected = session->run(example.inputs)[0].tensor;
  // Threads that start in the child could meet a sanitizer's lock that the fork left held.
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  CHECK(holds_in_child([&] {
    const bool right = session->run(example.inputs)[0].tensor == expected;
    session.reset();
    return right;
  }));
}

TEST_CASE("a child that was forked in the middle of a run gets an error") {
  const Example example = calling_back();
  cpu::Executor executor(compile("cpu", example.graph, {.cores = 1}));
  std::atomic<int> stage;
  CallBack::hook = [&] {
    if (stage == 0) stage = 1;
    while (stage != 2) std::this_thread::yield();
  };
  std::thread runner([&] { executor.run(example.inputs); });
  while (stage != 1) std::this_thread::yield();
  CHECK(holds_in_child([&] {
    return failure(ErrorKind::bad_argument, [&] { return executor.run(example.inputs); })
        .starts_with("the process was forked");
  }));
  stage = 2;
  runner.join();
  CallBack::hook = nullptr;
}

TEST_CASE("where no thread can start, the caller does all the work") {
  const Example example = small_network();
  pthread_attr_t usual;
  pthread_attr_t impossible;
  pthread_getattr_default_np(&usual);
  pthread_attr_init(&impossible);
  pthread_attr_setstacksize(&impossible, std::size_t{1} << 60U);
  pthread_setattr_default_np(&impossible);
  const auto pool = cpu::make_thread_pool(2);
  pthread_setattr_default_np(&usual);
  CHECK(pool->size() == 1);
  cpu::Executor executor(for_two_cores(example), {.pool = pool});
  CHECK(mismatch(example, executor.run(example.inputs)) == "");
}

TEST_CASE("no more threads start than the process has cores") {
  CHECK(std::cmp_equal(cpu::make_thread_pool(1024)->size(), cpu::detect_machine().threads));
}

TEST_CASE("a container's quota counts as cores") {
  const auto cores = [](std::initializer_list<std::pair<const char*, const char*>> files) {
    const std::filesystem::path root =
        std::filesystem::temp_directory_path() / detail::join_text("fusile-quota-", getpid());
    for (const auto& [name, text] : files) {
      std::filesystem::create_directories((root / name).parent_path());
      std::ofstream(root / name) << text << '\n';
    }
    const int found = cpu::detail::quota_in_cores(root).value_or(0);
    std::filesystem::remove_all(root);
    return found;
  };
  CHECK(cores({{"sys/fs/cgroup/cpu.max", "max 100000"}}) == 0);
  CHECK(cores({{"sys/fs/cgroup/cpu.max", "50000 100000"}}) == 1);
  CHECK(cores({{"proc/self/cgroup", "0::/pods/mine"},
               {"sys/fs/cgroup/pods/cpu.max", "250000 100000"},
               {"sys/fs/cgroup/pods/mine/cpu.max", "800000 100000"}}) == 3);
  CHECK(cores({{"proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/job"},
               {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1"},
               {"sys/fs/cgroup/cpu/job/cpu.cfs_quota_us", "200000"},
               {"sys/fs/cgroup/cpu/job/cpu.cfs_period_us", "100000"}}) == 2);
}

TEST_CASE("the caller's floating-point mode neither changes a result nor is changed") {
  ExampleBuilder b;
  const ValueId tiny = b.op("Add", {b.with("Mul", b.data({1 << 15}, 1e-39, 2e-39), 0.3),
                                    b.op("Neg", {b.weights({1 << 15}, 1e-40, 2e-40)})});
  const Example example = b.finish("subnormal", {tiny});
  for (const char* target : {"cpu", "ascend310"}) {
    const auto run = [&] { return Session(compile(target, example.graph)).run(example.inputs); };
    const Tensor expected = run()[0].tensor;
    std::fenv_t usual;
    std::fegetenv(&usual);
    std::fesetround(FE_UPWARD);
#ifdef __x86_64__
    constexpr unsigned flush_to_zero = 0x8040;
    __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | flush_to_zero);
    const unsigned before = __builtin_ia32_stmxcsr() >> 6U;
#endif
    const Tensor got = run()[0].tensor;
#ifdef __x86_64__
    CHECK((__builtin_ia32_stmxcsr() >> 6U) == before);
#endif
    CHECK(std::fegetround() == FE_UPWARD);
    std::fesetenv(&usual);
    CHECK(got == expected);
  }
}

}  // namespace
}  // namespace fusile::test
