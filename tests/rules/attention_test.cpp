#include <cmath>
#include <limits>

#include "rules/rewriting.hpp"

namespace fusile::test {
namespace {

constexpr double lowest_float = std::numeric_limits<float>::lowest();

ValueId product_with_keys(ExampleBuilder& b, ValueId q, ValueId k) {
  Extents order;
  for (std::int64_t axis = 0; axis < std::ssize(b.type(k).shape); ++axis) order.push_back(axis);
  std::swap(order[order.size() - 1], order[order.size() - 2]);
  return b.op("MatMul", {q, b.transpose(k, order)});
}

ValueId plain_scores(ExampleBuilder& b) {
  return b.with("Div", product_with_keys(b, b.data({2, 2, 3, 4}), b.data({2, 2, 3, 4})), 2);
}

ValueId attend(ExampleBuilder& b, ValueId scores) {
  return b.op("MatMul", {b.op("Softmax", {scores}), b.data({2, 2, 3, 5})});
}

/// Causal, with the first item padded on the left: its first query sees no key at all.
ValueId left_padded(ExampleBuilder& b) {
  return b.data(Tensor(DType::boolean, {2, 1, 3, 3},
                       std::vector{0, 0, 0, 0, 1, 0, 0, 1, 1, 1, 0, 0, 1, 1, 0, 1, 1, 1}));
}

TEST_CASE("fully masked rows give what the unfused graph gives") {
  ExampleBuilder b;
  for (const double fill : {-HUGE_VAL, lowest_float, -1e9}) {
    CAPTURE(fill);
    const auto added = [&] {
      const ValueId mask = b.op("Where", {left_padded(b), b.scalar(0), b.scalar(fill)});
      return b.op("Add", {plain_scores(b), mask});
    };
    CHECK(fused(b, {attend(b, added())}) == "ScaledAttention Where");

    const ValueId weights = b.op("Softmax", {added()});
    const ValueId zeroed = b.op("Where", {b.op("IsNaN", {weights}), b.scalar(0), weights});
    CHECK(fused(b, {b.op("MatMul", {zeroed, b.data({2, 2, 3, 5})})}) == "ScaledAttention Where");

    // Large scores would show through a fill of -1e9 that was merely added to them.
    const ValueId large = b.with("Mul", plain_scores(b), 100);
    CHECK(fused(b, {attend(b, b.op("Where", {left_padded(b), large, b.scalar(fill)}))}, 1e-3) ==
          "ScaledAttention Where");
  }
}

TEST_CASE("a fill that scores could rival counts for what it is") {
  ExampleBuilder b;
  const ValueId selected = b.op("Where", {left_padded(b), b.scalar(-3), plain_scores(b)});
  CHECK(fused(b, {attend(b, selected)}) == "Not ScaledAttention Where");
}

TEST_CASE("a selection hides scores that are NaN or infinite") {
  ExampleBuilder b;
  for (const double unwritten : {std::nan(""), HUGE_VAL}) {
    // As in a cache whose last key is not yet written.
    std::vector<double> keys(12, 0.5);
    keys[2] = -1;
    keys.back() = unwritten;
    const ValueId scores = product_with_keys(
        b, b.data({2, 2, 3, 4}),
        b.op("Mul", {b.data({2, 2, 3, 4}), b.data(Tensor(DType::float32, {3, 4}, keys))}));
    const ValueId written = b.data(Tensor(DType::boolean, {3}, std::vector{1, 1, 0}));
    const ValueId once = b.op("Where", {written, scores, b.scalar(lowest_float)});
    CHECK(fused(b, {attend(b, b.op("Where", {left_padded(b), once, b.scalar(-1e4)}))}) ==
          "And Mul ScaledAttention Where Where");
  }
}

TEST_CASE("biases, selections, a cap and views of the scores join the attention") {
  ExampleBuilder b;
  const ValueId biased = b.op("Add", {b.weights({2, 3, 3}), plain_scores(b)});
  CHECK(fused(b, {attend(b, b.op("Where", {left_padded(b), b.scalar(lowest_float), biased}))}) ==
        "Not ScaledAttention Where");

  CHECK(fused(b, {attend(b, b.with("Mul", b.op("Tanh", {plain_scores(b)}), 1.5))}) ==
        "ScaledAttention");

  const ValueId scores = b.op("Add", {plain_scores(b), b.weights({1, 2, 3, 3})});
  const ValueId windows =
      b.op("Add", {b.reshape(scores, {1, 2, 2, 3, 3}), b.weights({2, 1, 3, 3})});
  CHECK(fused(b, {attend(b, b.reshape(windows, {2, 2, 3, 3}))}) == "ScaledAttention");
}

TEST_CASE("masks are added in the model's order") {
  ExampleBuilder b;
  const auto plus = [&](ValueId scores, double size) {
    return b.op("Add", {scores, b.data(Tensor(DType::float32, {3, 3}, std::vector(9, size)))});
  };
  const auto selected = [&](ValueId scores) {
    return b.op("Where", {left_padded(b), scores, b.scalar(-2)});
  };
  // The first mask rounds the scores away.
  CHECK(fused(b, {attend(b, plus(plus(plain_scores(b), -1e9), 1e9))}) == "ScaledAttention");
  CHECK(fused(b, {attend(b, selected(plus(plus(plain_scores(b), -1e9), 1e9)))}) ==
        "ScaledAttention Where Where");
  CHECK(fused(b, {attend(b, plus(plus(selected(plain_scores(b)), -1e9), 1e9))}) ==
        "Add ScaledAttention Where");
  CHECK(fused(b, {attend(b, plus(selected(plus(plain_scores(b), -1e9)), 1e9))}) ==
        "ScaledAttention Where");
}

TEST_CASE("a row that sees no key is NaN where a value is infinite, as zero times that is") {
  for (const bool spelt_out : {false, true}) {
    ExampleBuilder b;
    std::vector<double> values(std::size_t{2} * 2 * 3 * 4, 1.0);
    values[4] = HUGE_VAL;
    const ValueId v = b.data(Tensor(DType::float32, {2, 2, 3, 4}, values));
    const ValueId mask = b.op("Where", {left_padded(b), b.scalar(0), b.scalar(-HUGE_VAL)});
    const ValueId weights = b.op("Softmax", {b.op("Add", {plain_scores(b), mask})});
    const ValueId y =
        spelt_out
            ? b.op("MatMul", {b.op("Where", {b.op("IsNaN", {weights}), b.scalar(0), weights}), v})
            : b.op("Attention", {b.data({2, 2, 3, 4}), b.data({2, 2, 3, 4}), v, mask});
    const Example example = b.finish("blind", {y});
    const Graph graph = rewritten(example).graph;
    REQUIRE(operators(graph).find("ScaledAttention") != std::string::npos);
    const auto row = reference::run(graph, example.inputs)[0].tensor.values<double>();
    CHECK(std::isnan(row[0]));
    CHECK(row[1] == 0);
  }
}

TEST_CASE("attention of any rank becomes one operator") {
  ExampleBuilder b;
  for (const auto& [q, k] : {std::pair<Extents, Extents>{{3, 4}, {5, 4}},
                             {{6, 3, 4}, {6, 5, 4}},
                             {{2, 3, 2, 3, 4}, {2, 3, 1, 5, 4}}}) {
    const ValueId scores = b.op("Add", {product_with_keys(b, b.data(q), b.data(k)), b.data({5})});
    CHECK(fused(b, {b.op("MatMul", {b.op("Softmax", {scores}), b.data(k)})}) ==
          "Reshape Reshape Reshape Reshape ScaledAttention");
  }
}

TEST_CASE("attention that is spelt with einsums") {
  ExampleBuilder b;
  const Extents heads{2, 3, 4, 5};
  const ValueId scores =
      b.op("Einsum", {b.data(heads), b.data(heads)}, {{"equation", "bhid,bhjd->bhij"}});
  const ValueId weights = b.op("Softmax", {b.with("Mul", scores, 0.4)});
  CHECK(fused(b, {b.op("Einsum", {weights, b.data(heads)},
                       {{"equation", "...ij,...jd->...id"}})}) == "ScaledAttention");
}

TEST_CASE("weights that the caller reads keep the attention apart") {
  ExampleBuilder b;
  const ValueId y = attend(b, plain_scores(b));
  CHECK(fused(b, {y, b.graph().operand(b.graph().producer(y), 0)}) ==
        "Div MatMul MatMul Softmax Transpose");
}

/// Each of `groups` heads twice: side by side, or else all of them and then all again.
ValueId repeated_heads(ExampleBuilder& b, const Dim& batch, std::int64_t groups, bool adjacent) {
  const std::string name = detail::join_text("heads_", b.graph().inputs().size());
  Random random(b.graph().value_limit());
  b.give(name, random_tensor(random, DType::float32, {2, groups, 3, 4}));
  const ValueId x =
      b.op("Unsqueeze", {b.input(name, {batch, groups, 3, 4}), b.integers({adjacent ? 2 : 1})});
  const Shape repeats = adjacent ? Shape{2, 1, 1} : Shape{2, 1, 1, 1};
  return b.reshape(b.op("Expand", {x, b.integers(repeats)}), {batch, 2 * groups, 3, 4});
}

TEST_CASE("grouped queries read their keys in place, even while the batch is unbound") {
  ExampleBuilder b;
  const auto grouped = [&](const Dim& batch, std::int64_t groups, bool adjacent) {
    const ValueId q =
        b.op("Add", {repeated_heads(b, batch, groups, true), b.weights({2 * groups, 3, 4})});
    // The spelling of PyTorch's dynamo exporter.
    const ValueId rows = b.reshape(repeated_heads(b, batch, groups, adjacent), {-1, 3, 4});
    const ValueId keys = b.reshape(b.transpose(rows, {0, 2, 1}), {batch, 2 * groups, 4, 3});
    const ValueId scores = b.op("MatMul", {b.with("Mul", q, 0.7), b.with("Mul", keys, 0.7)});
    const ValueId y =
        b.op("MatMul", {b.op("Softmax", {scores}), repeated_heads(b, batch, groups, adjacent)});
    const Graph graph = rewritten(b.finish("grouped", {y})).graph;
    const NodeId attention = graph.producer(graph.output(0));
    REQUIRE(graph.op(attention).key.name == "ScaledAttention");
    return graph.type(graph.operand(attention, 1)).shape[1].value();
  };
  CHECK(grouped(2, 3, true) == 3);
  CHECK(grouped(2, 1, true) == 1);
  CHECK(grouped(Dim::symbol("batch"), 3, true) == 3);
  CHECK(grouped(2, 3, false) == 6);
}

TEST_CASE("ONNX's Attention gives zeros for a query that sees nothing") {
  ExampleBuilder b;
  const Extents packed{2, 3, 8};
  const Attributes heads{{"q_num_heads", 2}, {"kv_num_heads", 2}, {"is_causal", 1}};
  const ValueId y =
      b.op("Attention", {b.data(packed), b.data(packed), b.data(packed), left_padded(b)}, heads);
  CHECK(fused(b, {y}).find("ScaledAttention") != std::string::npos);
}

TEST_CASE("rotary embeddings") {
  ExampleBuilder b;
  CHECK(fused(b, {b.rotated(b.data({2, 3, 8}), b.weights({3, 8}), b.weights({3, 8}))}) == "Rotary");

  const auto by_halves = [&](bool swapped) {
    const auto halves = b.split(b.data({2, 3, 8}), 2, {4, 4});
    const std::array tables{b.weights({3, 4}), b.weights({3, 4})};
    const auto term = [&](std::size_t half, std::size_t table) {
      return b.op("Mul", {halves[swapped ? 1 - half : half], tables[table]});
    };
    return b.op("Concat",
                {b.op("Sub", {term(0, 0), term(1, 1)}), b.op("Add", {term(1, 0), term(0, 1)})},
                {{"axis", -1}});
  };
  CHECK(fused(b, {by_halves(false)}) == "Rotary");
  CHECK(fused(b, {by_halves(true)}).find("Rotary") == std::string::npos);

  const ValueId x = b.data({3, 8});
  const ValueId uneven =
      b.op("Concat", {b.op("Neg", {b.slice(x, 1, 2, 8)}), b.slice(x, 1, 0, 2)}, {{"axis", 1}});
  const ValueId y =
      b.op("Add", {b.op("Mul", {x, b.weights({8})}), b.op("Mul", {uneven, b.weights({8})})});
  CHECK(fused(b, {y}).find("Rotary") == std::string::npos);
}

}  // namespace
}  // namespace fusile::test
