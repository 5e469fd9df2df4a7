#include <set>
#include <thread>

#include "failure.hpp"
#include "fusile/compile/generic_session.hpp"
#include "support/chips.hpp"

namespace fusile::test {
namespace {

/// A transformer's layer on x[batch, sequence, 16], with positions that are cut from a table.
Graph encoder() {
  ExampleBuilder b;
  const Dim batch = Dim::symbol("batch");
  const Dim sequence = Dim::symbol("sequence");
  const ValueId positions =
      b.op("Slice", {b.weights({40, 16}), b.integers({0}), b.integers({sequence})});
  const ValueId x = b.op("Add", {b.input("x", {batch, sequence, 16}), positions});
  const auto heads = [&](const Extents& order) {
    return b.transpose(b.reshape(b.matmul(x, 16), {batch, sequence, 2, 8}), order);
  };
  const ValueId scores =
      b.op("Softmax", {b.op("MatMul", {heads({0, 2, 1, 3}), heads({0, 2, 3, 1})})});
  const ValueId mixed = b.transpose(b.op("MatMul", {scores, heads({0, 2, 1, 3})}), {0, 2, 1, 3});
  const ValueId y = b.op("Relu", {b.matmul(b.reshape(mixed, {batch, sequence, 16}), 16)});
  return b.finish("encoder", {b.op("Add", {y, x})}).graph;
}

Example encoding(const Graph& graph, std::int64_t batch, std::int64_t sequence) {
  Random random(sequence);
  return {"encoder", graph, {{"x", random_tensor(random, DType::float32, {batch, sequence, 16})}}};
}

Bindings sized(std::int64_t batch, std::int64_t sequence) {
  return {.dims = {{"batch", batch}, {"sequence", sequence}}};
}

ShapeRanges encoder_ranges(std::size_t remembered = 32) {
  return {{{"batch", 1, 4}, {"sequence", 1, 40}}, remembered};
}

TEST_CASE_TEMPLATE("one program serves all shapes in range", Chip, TinyChip, RichChip,
                   hardware::Cpu) {
  const Graph graph = encoder();
  GenericSession session(compile_generic<Chip>(graph, encoder_ranges(2)));
  for (const auto& [batch, sequence] :
       {std::pair{1, 40}, {3, 7}, {1, 1}, {4, 33}, {1, 40}, {2, 1}}) {
    const Example example = encoding(graph, batch, sequence);
    CHECK(mismatch(example, session.run(example.inputs)) == "");
    CHECK(session.program().remembered() <= 2);
  }
}

TEST_CASE("a generic program has a static one's kernels, in any precision") {
  const Graph graph = encoder();
  for (const Precision mode : {Precision::keep, Precision::force_fp16}) {
    const GenericProgram generic =
        compile_generic<RichChip>(graph, encoder_ranges(), {.precision = mode});
    const Example example = encoding(graph, 1, 40);
    const Program program = generic.specialize({.inputs = example.inputs});
    const Program fixed = plan<RichChip>(example, {.precision = mode});
    CHECK(kernel_list(program) == kernel_list(fixed));
    const auto origins = [](const Program& planned) {
      std::set<std::string> names;
      for (const Task& task : planned.tasks())
        names.insert(task.origins.begin(), task.origins.end());
      return names;
    };
    CHECK(origins(program) == origins(fixed));
    CHECK(mismatch(example, Simulator(program).run(example.inputs), 1e-2) == "");
  }
}

TEST_CASE("all shapes share their weights, and pack them once") {
  int reads = 0;
  ExampleBuilder b;
  const ValueId w = b.constant(Constant::lazy(DType::float32, {96, 96}, [&] {
    ++reads;
    return Tensor(DType::float32, {96, 96});
  }));
  const ValueId y = b.op("MatMul", {b.input("x", {Dim::symbol("rows"), 96}), b.with("Mul", w, 2)});
  GenericSession session(
      compile_generic<hardware::Cpu>(b.finish("product", {y}).graph, {.remembered = 1}),
      {.threads = 1});
  std::set<const void*> identities;
  for (const std::int64_t rows : {8, 1, 500, 8})
    identities.insert(session.prepare({.dims = {{"rows", rows}}})
                          .program()
                          .weights()
                          .front()
                          .constant.identity());
  CHECK(identities.size() == 1);
  CHECK(reads == 1);
}

TEST_CASE("the shape unused for longest is forgotten") {
  const GenericProgram generic = compile_generic<TinyChip>(encoder(), encoder_ranges(2));
  const Program first = generic.specialize(sized(1, 5));
  const Program second = generic.specialize(sized(1, 6));
  CHECK(&generic.specialize({.shapes = {{"x", {1, 5, 16}}}}).parts() == &first.parts());
  (void)generic.specialize(sized(1, 7));
  CHECK(&generic.specialize(sized(1, 5)).parts() == &first.parts());
  const Program again = generic.specialize(sized(1, 6));
  CHECK(&again.parts() != &second.parts());
  CHECK(to_string(again) == to_string(second));
}

TEST_CASE("threads may ask for shapes at once") {
  const Graph graph = encoder();
  const GenericProgram shared = compile_generic<TinyChip>(graph, encoder_ranges(3));
  std::array<std::string, 4> listings;
  const auto list = [](const GenericProgram& generic, std::string& text) {
    for (int round = 0; round < 20; ++round)
      text += to_string(generic.specialize(sized(2, 1 + (round % 5))));
  };
  {
    std::vector<std::jthread> threads;
    threads.reserve(listings.size());
    for (std::string& text : listings) threads.emplace_back(list, shared, std::ref(text));
  }
  std::string alone;
  list(compile_generic<TinyChip>(graph, encoder_ranges()), alone);
  CHECK(std::count(listings.begin(), listings.end(), alone) == 4);
}

TEST_CASE("a shape outside the range, and a range that makes no sense, are named") {
  const Graph graph = encoder();
  const auto refusal = [&](const ShapeRanges& ranges, const Bindings& bindings,
                           const Bindings& settled = {}) {
    return failure(ErrorKind::bad_argument, [&] {
      return compile_generic<TinyChip>(graph, ranges, {.bindings = settled}).specialize(bindings);
    });
  };
  CHECK(refusal(encoder_ranges(), sized(1, 41)) ==
        "dimension sequence is 41, outside the range 1..40 that the program was compiled for");
  CHECK(refusal({}, sized(0, 4)) == "(no error)");
  CHECK(refusal({}, {.dims = {{"batch", 1}}}).starts_with("dimension sequence is not bound"));
  CHECK(refusal({{{"seq"}}}, {}).starts_with("no input has a dimension seq"));
  CHECK(refusal({{{"batch", 3, 2}}}, {}) == "dimension batch has the empty range 3..2");
  CHECK(refusal({{{"batch"}, {"batch"}}}, {}) == "dimension batch has two ranges");
  const Bindings two{.dims = {{"batch", 2}}};
  CHECK(refusal({{{"batch"}}}, {}, two) == "dimension batch has a range, but is bound to 2");
  CHECK(refusal({}, sized(3, 4), two) == "dimension batch is bound to 2, not 3");
  CHECK(refusal({}, sized(2, 4), two) == "(no error)");
}

TEST_CASE("ranges are read from text") {
  for (const char* text : {"a=b=1..512", "n=8..", "n=0..0"})
    CHECK(to_string(parse_dim_range(text)) == text);
  CHECK(to_string(parse_dim_range(" n = 2 ~ 8 ")) == "n=2..8");
  CHECK(to_string(parse_dim_range("n=4")) == "n=4..4");
  for (const char* text : {"", "n", "=1..2", "n=", "n=..4", "n=-1..4", "n=1...4", "n=1-4"})
    CHECK(failure(ErrorKind::bad_argument, [&] {
            return parse_dim_range(text);
          }).starts_with("a range is"));
}

TEST_CASE("values that decide a shape pick the program too") {
  ExampleBuilder b;
  const ValueId x = b.input("x", {Dim::symbol("n")});
  const ValueId y = b.op("Softmax", {b.op("Reshape", {x, b.input("shape", {2}, DType::int64)})});
  const Graph graph = b.finish("reshaped", {y}).graph;
  GenericSession session(compile_generic<hardware::Cpu>(graph, {}), {.threads = 1});
  Random random(1);
  for (const std::int64_t rows : {2, 3, 2}) {
    const Example example{
        "reshaped",
        graph,
        {{"x", random_tensor(random, DType::float32, {12})},
         {"shape", Tensor(DType::int64, {2}, std::vector<std::int64_t>{rows, -1})}}};
    CHECK(mismatch(example, session.run(example.inputs)) == "");
  }
  CHECK(session.program().remembered() == 2);
}

TEST_CASE("a variable keeps its value from one shape to the next") {
  ExampleBuilder b;
  const ValueId sum = b.reduce("ReduceSum", b.input("x", {Dim::symbol("n")}), {0});
  b.output("new_total", b.op("Add", {b.input("total", {1}), sum}));
  GenericSession session(
      compile_generic<TinyChip>(b.finish("counter", {}).graph, {}, {.training = true}));
  const auto ones = [](std::int64_t count) {
    return NamedTensor{"x", Tensor(DType::float32, {count}, std::vector(count, 1.0F))};
  };
  session.run(std::vector<NamedTensor>{ones(2), {"total", Tensor(DType::float32, {1})}});
  float total = 2;
  for (const std::int64_t count : {2, 5, 2, 2, 5}) {
    total += static_cast<float>(count);
    CHECK(session.run(std::vector{ones(count)}).front().tensor.values<float>() ==
          std::vector{total});
  }
}

}  // namespace
}  // namespace fusile::test
