#include <cmath>

#include "failure.hpp"
#include "fusile/testing/index_map_checker.hpp"
#include "rules/rewriting.hpp"

namespace fusile::test {
namespace {

/// One node each, whose operands are the graph's inputs in order.
std::vector<Example> fused_nodes() {
  std::vector<Example> examples;
  const auto add = [&](const std::string& name, const std::vector<Extents>& shapes,
                       Attributes attributes = {}) {
    ExampleBuilder b(examples.size());
    std::vector<ValueId> operands;
    operands.reserve(shapes.size());
    for (const Extents& shape : shapes) operands.push_back(b.data(shape));
    examples.push_back(b.finish(name, {b.op(name, operands, std::move(attributes))}));
  };
  add("Linear", {{2, 3, 7}, {7, 5}, {5}});
  add("Linear", {{7}, {7, 5}});
  add("MulAdd", {{2, 1, 4}, {3, 1}, {4}});
  add("Rotary", {{2, 3, 4, 6}, {2, 1, 4, 6}, {6}});
  add("ScaledAttention", {{2, 3, 4, 5}, {2, 3, 6, 5}, {2, 3, 6, 7}});
  add("ScaledAttention", {{2, 6, 4, 5}, {2, 2, 3, 5}, {2, 2, 3, 4}, {2, 1, 4, 3}},
      {{"scale", 0.3}, {"softcap", 1.5}, {"zero_nan_rows", 1}});
  add("ScaledAttention", {{2, 4, 3, 5}, {2, 1, 3, 5}, {2, 1, 3, 4}, {4, 1, 1}});
  ExampleBuilder b;
  const std::vector masked{b.data({1, 2, 3, 4}),
                           b.data({1, 2, 5, 4}),
                           b.data({1, 2, 5, 4}),
                           b.data({3, 5}),
                           b.data({3, 5}, 0, 1, DType::boolean),
                           b.data({2, 1, 1}),
                           b.data({5})};
  examples.push_back(b.finish("ScaledAttention", {b.op("ScaledAttention", masked)}));
  const std::vector blind{
      b.data({1, 2, 2, 4}), b.data({1, 2, 2, 4}), b.data({1, 2, 2, 4}),
      b.data(Tensor(DType::float32, {2, 2}, std::vector{-HUGE_VAL, -HUGE_VAL, -HUGE_VAL, 0.5}))};
  examples.push_back(
      b.finish("ScaledAttention", {b.op("ScaledAttention", blind, {{"zero_blind_rows", 1}})}));
  return examples;
}

TEST_CASE("a fused operator does what its decomposition does") {
  for (const Example& example : fused_nodes()) {
    Graph graph = example.graph;
    decompose(graph, graph.producer(graph.output(0)));
    verify(graph);
    CHECK(operators(graph).find(example.name) == std::string::npos);
    CHECK(mismatch(example, reference::run(graph, example.inputs)) == "");
  }
}

TEST_CASE("a decomposition keeps the range of 16-bit operands, and takes empty ones") {
  ExampleBuilder b;
  const auto check = [&](ValueId y) {
    const Example example = b.finish("extreme", {y});
    Graph graph = example.graph;
    decompose(graph, graph.producer(graph.output(0)));
    CHECK(mismatch(example, reference::run(graph, example.inputs), 5e-3) == "");
  };
  const auto halves = [&](const Extents& extents, double low, double high) {
    return b.data(extents, low, high, DType::float16);
  };
  const auto attention = [&](double query, double key, double scale) {
    return b.op(
        "ScaledAttention",
        {halves({1, 1, 2, 2}, 0, query), halves({1, 1, 3, 2}, 0, key), halves({1, 1, 3, 2}, -2, 2)},
        {{"scale", scale}});
  };
  check(b.op("Gemm", {halves({2, 2}, 240, 250), halves({2, 2}, 240, 250)}, {{"alpha", 0.01}}));
  check(b.op("LogSoftmax", {halves({70'000}, 0, 0)}));
  check(attention(0.004, 0.004, 90'000));
  check(attention(60'000, 1e-6, 10));
  check(attention(4000, 4000, 9e-8));
  for (const Extents& extents : {Extents{0, 4, 3, 3}, Extents{2, 4, 3, 0}}) {
    check(b.op("GroupNormalization", {b.data(extents), b.data({4}), b.data({4})},
               {{"num_groups", 2}}));
  }
  const ValueId batch = b.input("batch", {Dim::symbol("n"), 4, 3});
  b.give("batch", Tensor(DType::float32, {0, 4, 3}));
  check(b.op("GroupNormalization", {batch, b.data({4}), b.data({4})}, {{"num_groups", 2}}));
}

TEST_CASE("a fused operator gives the same result tile by tile") {
  for (const Example& example : fused_nodes()) {
    const Graph& graph = example.graph;
    const NodeId node = graph.producer(graph.output(0));
    std::vector<Tensor> operands;
    operands.reserve(example.inputs.size());
    for (const NamedTensor& input : example.inputs) operands.push_back(input.tensor);
    CHECK(testing::check_index_map(graph.op(node), operands, graph.attributes(node)) == "");
  }
}

TEST_CASE("fused operators refuse shapes that do not suit them") {
  ExampleBuilder b;
  const auto refusal = [&](std::string_view name, const std::vector<ValueId>& operands) {
    return failure(ErrorKind::bad_graph, [&] { return b.op(name, operands); });
  };
  CHECK(refusal("Linear", {b.data({2, 3}), b.data({3, 4}), b.data({3})})
            .find("must have shape [4]") != std::string::npos);
  CHECK(refusal("Rotary", {b.data({2, 3}), b.data({3}), b.data({3})}).find("the last axis") !=
        std::string::npos);
  const ValueId keys = b.data({1, 2, 3, 4});
  CHECK(refusal("ScaledAttention", {b.data({1, 3, 3, 4}), keys, keys}).find("the query heads") !=
        std::string::npos);
}

}  // namespace
}  // namespace fusile::test
