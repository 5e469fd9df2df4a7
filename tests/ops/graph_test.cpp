// Operators in whole graphs: symbolic shapes, nested graphs, and the reference backend.
#include <doctest/doctest.h>

#include <cmath>

#include "failure.hpp"
#include "fusile/backend/reference/compare.hpp"
#include "fusile/backend/reference/run.hpp"
#include "fusile/graph/fold.hpp"
#include "fusile/ops/builtin.hpp"
#include "support/example.hpp"

namespace fusile::test {
namespace {

const OpInfo& builtin(std::string_view name) { return *builtin_ops().find("", name); }

Tensor floats(const std::vector<double>& values) {
  return {DType::float32, {std::ssize(values)}, values};
}

Tensor number(double value, DType dtype) { return {dtype, {}, std::vector{value}}; }

std::string output_type(const Graph& graph, std::size_t index = 0) {
  return to_string(graph.type(graph.output(index)));
}

std::shared_ptr<const Graph> shared(ExampleBuilder& b, const std::vector<ValueId>& outputs) {
  return std::make_shared<const Graph>(b.finish("body", outputs).graph);
}

/// Doubles `x`, or with `grows` repeats it, `count` times, and stacks its sums along the way.
Graph loop_graph(bool grows) {
  ExampleBuilder body;
  body.input("iteration", {}, DType::int64);
  const ValueId goes_on = body.input("cond", {}, DType::boolean);
  const ValueId v = body.input("v", {Dim::symbol("length")});
  const ValueId next = grows ? body.op("Concat", {v, v}, {{"axis", 0}}) : body.with("Mul", v, 2);
  const ValueId sum = body.op("ReduceSum", {next}, {{"keepdims", 0}});

  ExampleBuilder b;
  const std::vector operands{b.input("count", {}, DType::int64), ValueId::none, b.input("x", {2})};
  const Attributes attributes{{"body", shared(body, {goes_on, next, sum})}, {"carried", 1}};
  return b.finish("loop", b.add(builtin("Loop"), operands, attributes, 2)).graph;
}

}  // namespace

TEST_CASE("shape arithmetic folds while dimensions are unbound") {
  ExampleBuilder b;
  const ValueId x = b.input("x", {Dim::symbol("batch"), Dim::symbol("length"), 12});
  const ValueId shape = b.op("Shape", {x});
  const ValueId length = b.op("Gather", {shape, b.scalar(1, DType::int64)});
  const ValueId lengths = b.op("Unsqueeze", {length, b.integers({0})});
  const ValueId target =
      b.op("Concat", {b.slice(shape, 0, 0, 1), lengths, b.integers({3, -1})}, {{"axis", 0}});
  const ValueId table = b.op("Slice", {b.weights({512, 12}), b.integers({0}), lengths});
  // PyTorch's spelling of `expand(length, -1)`.
  const ValueId asked = b.op("Concat", {lengths, b.integers({-1})}, {{"axis", 0}});
  const ValueId kept = b.op("Equal", {asked, b.integers({-1})});
  const ValueId sizes = b.op("Where", {kept, b.integers({1}), asked});
  const Graph graph = fold_constants(
      b.finish("shapes",
               {b.op("Reshape", {x, target}), b.op("Add", {x, table}),
                b.op("Expand", {b.weights({1, 4}), sizes}),
                b.op("Range", {b.scalar(0, DType::int64), length, b.scalar(1, DType::int64)})})
          .graph);
  CHECK(output_type(graph, 0) == "float32[batch, length, 3, 4]");
  CHECK(output_type(graph, 1) == "float32[batch, length, 12]");
  CHECK(output_type(graph, 2) == "float32[length, 4]");
  CHECK(output_type(graph, 3) == "int64[length]");
  CHECK(graph.node_count() == 5);

  const std::vector<NamedTensor> inputs{{"x", Tensor(DType::float32, {2, 3, 12})}};
  CHECK(reference::run(graph, inputs)[3].tensor.values<std::int64_t>() ==
        std::vector<std::int64_t>{0, 1, 2});
}

TEST_CASE("automatic padding becomes explicit once extents are bound") {
  ExampleBuilder b;
  const ValueId x = b.input("x", {1, 1, Dim::symbol("width")});
  const ValueId y = b.op("Conv", {x, b.weights({1, 1, 3})},
                         {{"auto_pad", "SAME_UPPER"}, {"strides", Extents{2}}});
  const Graph graph = bind_inputs(b.finish("conv", {y}).graph, {.dims = {{"width", 6}}});
  CHECK(output_type(graph) == "float32[1, 1, 3]");
  CHECK(graph.attributes(graph.producer(y)).integers("pads") == Extents{0, 1});
  CHECK(graph.attributes(graph.producer(y)).text("auto_pad") == "NOTSET");
}

TEST_CASE("If runs one branch, and the branches may differ in extents") {
  const auto branch = [](std::string_view name) {
    ExampleBuilder body;
    const ValueId v = body.input("v", {Dim::symbol("length")});
    return shared(
        body, {body.op(name, {v, v}, name == "Concat" ? Attributes{{"axis", 0}} : Attributes{})});
  };
  const auto graph_with = [&](std::string_view otherwise) {
    ExampleBuilder b;
    const std::vector operands{b.input("c", {}, DType::boolean), b.input("x", {2})};
    const Attributes branches{{"then_branch", branch("Add")}, {"else_branch", branch(otherwise)}};
    return b.finish("if", {b.op("If", operands, branches)}).graph;
  };
  CHECK(output_type(graph_with("Mul")) == "float32[2]");
  for (const double condition : {0, 1}) {
    const std::vector<NamedTensor> inputs{{"c", number(condition, DType::boolean)},
                                          {"x", floats({1, 3})}};
    CHECK(reference::run(graph_with("Concat"), inputs)[0].tensor ==
          (condition != 0 ? floats({2, 6}) : floats({1, 3, 1, 3})));
  }
}

TEST_CASE("Loop carries and stacks, and a known count gives static shapes") {
  const auto inputs = [](double count) {
    return std::vector<NamedTensor>{{"count", number(count, DType::int64)}, {"x", floats({1, 2})}};
  };
  CHECK(reference::run(loop_graph(false), inputs(3))[0].tensor == floats({8, 16}));
  CHECK(reference::run(loop_graph(false), inputs(3))[1].tensor == floats({6, 12, 24}));
  CHECK(reference::run(loop_graph(false), inputs(0))[1].tensor == floats({}));
  CHECK(reference::run(loop_graph(true), inputs(1))[0].tensor == floats({1, 2, 1, 2}));
  Graph counted = loop_graph(false);
  CHECK(bind_inputs(counted, {.inputs = inputs(3)}).inputs().size() == 2);
  counted.freeze_input(counted.inputs()[0], number(3, DType::int64));
  const Graph bound = bind_inputs(counted, {});
  CHECK(output_type(bound, 0) == "float32[2]");
  CHECK(output_type(bound, 1) == "float32[3]");
  CHECK_FALSE(is_static(loop_graph(true).type(loop_graph(true).output(0)).shape));
}

TEST_CASE("the reference backend checks its inputs, and uses fallbacks") {
  ExampleBuilder b;
  const ValueId sum = b.op("Add", {b.input("x", {Dim::symbol("n")}), b.input("bias", floats({1}))});
  const Graph graph = b.finish("sum", {sum}).graph;
  const auto run = [&](const std::vector<NamedTensor>& inputs) {
    return reference::run(graph, inputs)[0].tensor;
  };
  CHECK(run({{"x", floats({1, 2})}}) == floats({2, 3}));
  CHECK(run({{"bias", floats({5})}, {"x", floats({1})}}) == floats({6}));
  CHECK(failure(ErrorKind::bad_argument, [&] { return run({}); }) == "input x is not given");
  CHECK(failure(ErrorKind::bad_argument, [&] { return run({{"x", number(1, DType::float32)}}); }) ==
        "input x must have shape [n], not []");
}

TEST_CASE("a comparison describes the worst mismatch") {
  using reference::compare;
  using reference::Tolerance;
  CHECK(compare(floats({1000, 0.5}), floats({1000, 0})));
  CHECK(compare(floats({1000, 0.5}), floats({1000, 0}), Tolerance::per_element(1e-3, 0.25))
            .description == "1 of 2 elements differ; at [1] got 0.5, expected 0 within 0.25");
  CHECK(compare(floats({NAN, INFINITY}), floats({NAN, INFINITY})));
  CHECK_FALSE(compare(floats({NAN}), floats({1})));
  CHECK_FALSE(compare(floats({1, INFINITY}), floats({2, INFINITY})));
  CHECK_FALSE(compare(floats({-INFINITY}), floats({INFINITY})));
  CHECK(compare(floats({1}), number(1, DType::int8)).description ==
        "got float32[1], expected int8[]");
  const auto large = [](std::int64_t less) {
    return Tensor(DType::int64, {}, std::vector{INT64_MAX - less});
  };
  CHECK(compare(large(0), large(1), Tolerance::exact()).error == 1);
}

}  // namespace fusile::test
