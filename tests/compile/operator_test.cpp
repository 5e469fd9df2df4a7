#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <future>
#include <thread>

#include "fusile/compile/operator_compiler.hpp"
#include "fusile/compile/plugin.hpp"
#include "plugin/cube.hpp"
#include "support/random_graph.hpp"
#include "support/scratch.hpp"

namespace fusile::test {
namespace {

constexpr DType f32 = DType::float32;

Tensor noise(const Extents& extents, std::uint64_t seed = 0) {
  Random random(seed);
  return random_tensor(random, f32, extents);
}

Tensor integer_list(const std::vector<int>& values) {
  return {DType::int64, {std::ssize(values)}, values};
}

std::vector<InputRef> refs_to(const std::vector<Tensor>& tensors) {
  std::vector<InputRef> refs;
  refs.reserve(tensors.size());
  for (const Tensor& tensor : tensors) refs.push_back(as_input(tensor));
  return refs;
}

/// Calls `launch(stream, outputs)` on new tensors of `types`.
std::vector<Tensor> results_of(const std::vector<TensorType>& types, const auto& launch) {
  std::vector<Tensor> results;
  std::vector<OutputRef> outputs;
  results.reserve(types.size());
  outputs.reserve(types.size());
  for (const TensorType& type : types)
    outputs.push_back(as_output(results.emplace_back(type.dtype, to_extents(type.shape))));
  Stream stream;
  launch(stream, outputs);
  stream.wait();
  return results;
}

std::vector<Tensor> executed(const OperatorCompiler& compiler, std::string_view name,
                             const std::vector<Tensor>& operands, const Attributes& attributes = {},
                             Engine engine = Engine::automatic, std::size_t count = 1) {
  const std::vector<InputRef> inputs = refs_to(operands);
  return results_of(compiler.result_types(name, inputs, attributes, count),
                    [&](Stream& stream, const auto& outputs) {
                      compiler.execute(stream, name, inputs, outputs, attributes, engine);
                    });
}

Tensor launched(const CompiledOperator& op, const std::vector<Tensor>& operands) {
  const std::vector<InputRef> inputs = refs_to(operands);
  return results_of(
             op.result_types(inputs),
             [&](Stream& stream, const auto& outputs) { op.launch(stream, inputs, outputs); })
      .front();
}

bool agree(const Tensor& a, const Tensor& b) {
  const std::vector<double> left = a.values<double>();
  const std::vector<double> right = b.values<double>();
  return a.type() == b.type() &&
         std::equal(left.begin(), left.end(), right.begin(),
                    [](double x, double y) { return std::abs(x - y) <= 2e-4 * (1 + std::abs(y)); });
}

Tensor reference_of(const OpInfo& op, const std::vector<Tensor>& operands, const Tensor& like,
                    const Attributes& attributes = {}) {
  return evaluate(op, operands, attributes, {{like.type()}}).front();
}

TEST_CASE("each node of random graphs, as a single operator, agrees with the reference") {
  const std::array compilers{OperatorCompiler("cpu"), OperatorCompiler("ascend310"),
                             OperatorCompiler::for_chip<RichChip>({{.ub_size = 32_KiB}})};
  for (std::uint64_t seed = 0; seed < 30; ++seed) {
    const auto [name, graph, inputs] = random_graph(seed);
    std::vector<Tensor> values(graph.value_limit());
    for (const auto& [input, tensor] : inputs) values[index_of(find_input(graph, input))] = tensor;
    for (const NodeId node : graph.sorted_nodes()) {
      INFO(name, ' ', graph.label(node));
      std::vector<Tensor> operands;
      for (const ValueId operand : graph.operands(node)) {
        operands.push_back(operand == ValueId::none ? Tensor()
                           : graph.constant(operand) != nullptr
                               ? graph.constant(operand)->evaluate()
                               : values[index_of(operand)]);
      }
      std::vector<TensorType> types(graph.result_count(node));
      for (std::size_t index = 0; index < types.size(); ++index)
        types[index] = graph.type(graph.result(node, index));
      const auto expected = evaluate(graph.op(node), operands, graph.attributes(node), types);
      for (const auto& [which, engine] : {std::pair{0, Engine::automatic},
                                          {0, Engine::host},
                                          {1 + seed % 2, Engine::automatic}}) {
        const auto results = executed(compilers[which], graph.op(node).key.name, operands,
                                      graph.attributes(node), engine, types.size());
        CHECK(std::equal(results.begin(), results.end(), expected.begin(), agree));
      }
      for (std::size_t index = 0; index < types.size(); ++index)
        values[index_of(graph.result(node, index))] = expected[index];
    }
  }
}

TEST_CASE("small elementwise operators take full operands, numbers and broadcasts") {
  const OperatorCompiler compiler;
  const Tensor x = noise({3, 7});
  const Tensor number(f32, {}, std::vector{0.25});
  const std::vector<std::pair<std::string, std::vector<Tensor>>> calls{
      {"Sub", {number, x}},        {"Sub", {x, noise({1, 3, 7}, 1)}},
      {"Sub", {noise({3, 1}), x}}, {"Clip", {x, {}, number}},
      {"Clip", {x, number}},       {"HardSigmoid", {x}},
      {"Tanh", {number}},          {"MulAdd", {x, number, x}}};
  for (const auto& [name, operands] : calls) {
    CHECK(agree(executed(compiler, name, operands, {}, Engine::device)[0],
                executed(compiler, name, operands, {}, Engine::host)[0]));
  }
}

TEST_CASE("calls are told apart by attributes and deciding values, and forgotten in turn") {
  const OperatorCompiler compiler("cpu", {.remembered = 3});
  const Tensor x(f32, {2, 2}, std::vector{-4, 1, 2, 3});
  const auto first = [](const std::vector<Tensor>& results) {
    return results[0].values<float>()[0];
  };
  for (int round = 0; round < 2; ++round) {
    CHECK(first(executed(compiler, "LeakyRelu", {x}, {{"alpha", 0.5}})) == -2);
    CHECK(first(executed(compiler, "LeakyRelu", {x}, {{"alpha", 0.25}})) == -1);
    CHECK(first(executed(compiler, "ReduceSum", {x, integer_list({0})})) == -2);
    CHECK(first(executed(compiler, "ReduceSum", {x, integer_list({1})})) == -3);
    CHECK(compiler.remembered() == 3);
  }
  CHECK(executed(compiler, "Relu", {Tensor(f32, {0, 3})})[0].extents() == Extents{0, 3});
}

TEST_CASE("a stream keeps small and large operators in order, in place") {
  const OperatorCompiler compiler;
  Tensor large(f32, {100'000}, std::vector<float>(100'000, 1));
  const OutputRef all = as_output(large);
  const std::array<std::int64_t, 1> few{4};
  Stream stream;
  std::promise<void> gate;
  stream.enqueue([opened = gate.get_future().share()] { opened.wait(); });
  for (int round = 0; round < 3; ++round) {
    compiler.execute(stream, "Add", {{as_input(large), as_input(large)}}, {{all}});
    const InputRef start{all.data, f32, few};
    compiler.execute(stream, "Mul", {{start, start}}, {{{all.data, f32, few}}});
  }
  CHECK(large.values<float>().front() == 1);
  gate.set_value();
  stream.wait();
  CHECK(large.values<float>().front() == 16384);
  CHECK(large.values<float>().back() == 8);
}

TEST_CASE("a failure comes back from the wait, and what follows it is dropped") {
  const Tensor table = noise({4});
  const Tensor beyond = integer_list({9});
  for (const char* target : {"cpu", "ascend310"}) {
    const OperatorCompiler compiler(target);
    Tensor y(f32, {1});
    Tensor z(f32, {4});
    Stream stream;
    compiler.execute(stream, "Gather", {{as_input(table), as_input(beyond)}}, {{as_output(y)}});
    compiler.execute(stream, "Abs", {{as_input(table)}}, {{as_output(z)}});
    CHECK_THROWS_AS(stream.wait(), Error);
    CHECK(z == Tensor(f32, {4}));
    compiler.execute(stream, "Abs", {{as_input(table)}}, {{as_output(z)}});
    stream.wait();
    CHECK(z != Tensor(f32, {4}));
  }
}

TEST_CASE("a stream that is destroyed throws what no wait has, but not over another exception") {
  const auto abandon = [](bool leaves_by_exception) {
    Stream stream;
    stream.enqueue([] { throw Error(ErrorKind::fault, "lost"); });
    if (leaves_by_exception) throw Error(ErrorKind::fault, "first");
  };
  CHECK(failure(ErrorKind::fault, [&] { abandon(false); }) == "lost");
  CHECK(failure(ErrorKind::fault, [&] { abandon(true); }) == "first");
}

TEST_CASE("a stream refuses its own work, and a forked child") {
  std::optional<Stream> stream(std::in_place);
  stream->enqueue([&] { stream->wait(); });
  const auto waiting = [&] { return failure(ErrorKind::bad_argument, [&] { stream->wait(); }); };
  CHECK(waiting() == "a stream was used by its own work");
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    const bool refused = waiting().starts_with("this stream was started before a fork");
    stream.reset();
    _exit(refused ? 0 : 1);
  }
  int status = 1;
  waitpid(child, &status, 0);
  CHECK(status == 0);
}

TEST_CASE("mistakes in a call are thrown at once") {
  const OperatorCompiler compiler;
  const Tensor x = noise({4});
  Tensor y(f32, {4});
  Tensor wrong(f32, {5});
  Stream stream;
  const auto mistake = [&](ErrorKind kind, std::string_view name, InputRef input,
                           OutputRef output) {
    return failure(kind,
                   [&] { compiler.execute(stream, name, {{as_input(x), input}}, {{output}}); });
  };
  using enum ErrorKind;
  CHECK(mentions(mistake(unsupported, "Addd", as_input(x), as_output(y)), "the nearest is Add"));
  CHECK(mentions(mistake(bad_graph, "Add", as_input(wrong), as_output(y)), "broadcast"));
  CHECK(
      mentions(mistake(bad_argument, "Add", as_input(x), as_output(wrong)), "must be float32[4]"));
  CHECK(mentions(mistake(bad_argument, "Add", {nullptr, f32, as_input(x).extents}, as_output(y)),
                 "null"));
  CHECK(mentions(mistake(bad_argument, "Add", {wrong.bytes().data() + 1, f32, as_input(x).extents},
                         as_output(y)),
                 "aligned"));
  const auto sorted = [&] {
    const Tensor doubles(DType::float64, {4});
    return executed(compiler, "TopK", {doubles, integer_list({2})}, {}, Engine::device, 2);
  };
  CHECK(mentions(failure(unsupported, sorted), "cpu has no kernel for this TopK"));
}

TEST_CASE("one compiled operator serves a range of shapes") {
  const Tensor w = noise({64, 48}, 1);
  const OpInfo& matmul = *builtin_ops().find("", "MatMul");
  for (const auto& [target, engine] :
       {std::pair{"cpu", Engine::device}, {"cpu", Engine::host}, {"ascend910", Engine::device}}) {
    const CompiledOperator op =
        OperatorCompiler(target).compile({.name = "MatMul",
                                          .operands = {{f32, {Dim::symbol("rows"), 64}}, w},
                                          .engine = engine,
                                          .ranges = {{{"rows", 2, 400}}, 2}});
    for (const std::int64_t rows : {2, 400, 17, 2}) {
      const Tensor x = noise({rows, 64});
      const Tensor y = launched(op, {x});
      CHECK(agree(y, reference_of(matmul, {x, w}, y)));
    }
    const auto refusal = [&](const Tensor& x) {
      return failure(ErrorKind::bad_argument, [&] { return launched(op, {x}); });
    };
    CHECK(mentions(refusal(noise({401, 64})), "rows is 401, outside its range"));
    CHECK(mentions(refusal(noise({8, 63})), "must have shape"));
    CHECK(mentions(refusal(Tensor(DType::int8, {8, 64})), "must be float32"));
  }
}

TEST_CASE("options reach single operators") {
  const Tensor x(f32, {4}, std::vector<float>(4, 1.0001F));
  const OperatorCompiler narrow("ascend910", {{.precision = Precision::force_fp16}});
  CHECK(executed(narrow, "Add", {x, x})[0].values<float>()[0] == 2);
  CHECK(executed(OperatorCompiler("ascend910"), "Add", {x, x})[0].values<float>()[0] > 2);
  const ScratchFolder folder;
  (void)executed(OperatorCompiler("ascend310", {{.cache_dir = folder.path()}}), "Relu", {x});
  CHECK(folder.files().size() == 1);
}

TEST_CASE("a user's driver is given each program once") {
  int programs = 0;
  const auto driver = [&](const Program& program) -> ProgramRunner {
    programs += program.target().name == TinyChip::name ? 1 : 0;
    return [](auto /*inputs*/, auto outputs) { *static_cast<float*>(outputs[0]) = 42; };
  };
  const auto compiler = OperatorCompiler::for_chip<TinyChip>({.backend = driver});
  for (int round = 0; round < 2; ++round)
    CHECK(executed(compiler, "Neg", {noise({1})})[0].values<float>()[0] == 42);
  CHECK(programs == 1);
}

TEST_CASE("threads share a compiler") {
  const OperatorCompiler compiler("cpu", {.remembered = 4});
  std::atomic<int> wrong = 0;
  std::vector<std::thread> threads(4);
  for (std::thread& thread : threads) {
    thread = std::thread([&] {
      for (std::int64_t round = 0; round < 100; ++round) {
        const std::int64_t size = round % 25 == 0 ? 20'000 : 1 + (round % 6);
        const Tensor x(f32, {size}, std::vector<std::int64_t>(size, round));
        wrong += executed(compiler, "Add", {x, x})[0].values<std::int64_t>().back() != 2 * round;
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  CHECK(wrong == 0);
}

TEST_CASE("a user's operator and tiler work alone and in graphs, linked in or loaded") {
  Extensions linked;
  example::add_cube(linked);
  Extensions loaded;
  load_plugin(FUSILE_PLUGIN_PATH, loaded);
  const Tensor x = noise({300, 200});
  for (const Extensions& extensions : {linked, loaded}) {
    const OpSet& ops = extensions.ops;
    const TilerRegistry& tilers = extensions.tilers;
    ExampleBuilder b;
    const ValueId cubed =
        b.add(*ops.find("example", "Cube"), {b.matmul(b.data({9, 8}), 7)}).front();
    const Example in_graph = b.finish("cube", {b.op("Relu", {cubed})});
    for (const char* target : {"cpu", "ascend310"}) {
      const CompiledOperator op =
          OperatorCompiler(target, {{.tilers = tilers}, {}, ops})
              .compile({"example::Cube", {{f32, {300, 200}}}, {{"scale", 2}}, 1, Engine::device});
      CHECK(agree(launched(op, {x}),
                  reference_of(op_info<example::Cube>(), {x}, x, {{"scale", 2.0}})));
      const Kernel kernel = *op.program({{as_input(x)}}).tasks().front().kernel;
      CHECK(kernel.kind == KernelKind::custom);
      CHECK(kernel.tiling_key == example::cube_key);
      CHECK(kernel.tiling_data.reader().next<double>() == 2);
      CHECK(mismatch(in_graph, outputs_of(compile(target, in_graph.graph, {.tilers = tilers}),
                                          in_graph)) == "");
    }
  }
}

TEST_CASE("a library that is no plug-in for this release is refused") {
  Extensions extensions;
  const auto refusal = [&](ErrorKind kind, const std::filesystem::path& path) {
    return failure(kind, [&] { load_plugin(path, extensions); });
  };
  const std::filesystem::path built = FUSILE_STALE_PLUGINS;
  CHECK(mentions(refusal(ErrorKind::bad_file, built / "missing.so"), "no such file"));
  CHECK(mentions(refusal(ErrorKind::bad_file, built / "libno_plugin.so"),
                 "lacks the symbol fusile_plugin_v1"));
  CHECK(mentions(refusal(ErrorKind::unsupported, built / "libold_plugin.so"),
                 "built for fusile 0.0.1"));
  CHECK(mentions(refusal(ErrorKind::unsupported, built / "libforeign_plugin.so"), "other headers"));
  CHECK(extensions.ops.all().size() == builtin_ops().all().size());
}

TEST_CASE("an operator's graph is dumped to a file or a folder") {
  const ScratchFolder folder;
  OperatorDescription softmax{"Softmax", {{f32, {Dim::symbol("n"), 8}}}, {{"axis", 0}}};
  softmax.ranges.dims = {{"n", 1, 9}};
  CHECK(dump_operator(folder / "one.txt", softmax) == folder / "one.txt");
  const std::string text = contents_of(folder / "one.txt");
  CHECK(mentions(text, "= Softmax(%0, axis=0) : float32[n, 8]"));
  CHECK(mentions(text, "range n=1..9"));
  const std::filesystem::path first = dump_operator(folder / "many", softmax);
  CHECK(contents_of(first) == text);
  softmax.attributes.set("axis", 1);
  CHECK(dump_operator(folder / "many", softmax) != first);
}

}  // namespace
}  // namespace fusile::test
