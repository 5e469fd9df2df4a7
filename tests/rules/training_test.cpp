#include <doctest/doctest.h>

#include "fusile/rules/builtin.hpp"
#include "fusile/testing/rule_checker.hpp"
#include "rewriting.hpp"
#include "support/quick_run.hpp"

namespace fusile::test {
namespace {

using Outputs = std::vector<ValueId>;

/// Spells out parts of a training step, each in one of the ways that frameworks do.
class StepWriter {
 public:
  StepWriter(GraphBuilder& b, Random& random) : b_(&b), random_(&random) {}

  Outputs adam(std::int64_t spelling) {
    const ValueId w = input({2, 3});
    const ValueId m = input({2, 3});
    const ValueId v = input({2, 3});
    const ValueId g = input({2, 3});
    const ValueId rate = input({});
    const bool pytorch = spelling == 2;
    const ValueId new_m =
        pytorch ? add(m, scaled(op("Sub", {g, m}), 0.1)) : add(scaled(m, 0.9), scaled(g, 0.1));
    // The random `v` may be negative, so it weighs little.
    const ValueId new_v =
        add(scaled(v, 0.01), pytorch ? mul(scaled(g, 3), g) : scaled(mul(g, g), 3));
    const auto over = [&](ValueId x, double divisor) {
      return op("Div", {x, b_->scalar(divisor)});
    };
    const auto direction = [&](ValueId top, ValueId root) {
      return op("Div", {top, add(root, b_->scalar(0.5))});
    };
    if (pytorch) {
      const ValueId step = direction(new_m, over(op("Sqrt", {new_v}), 0.3));
      return {add(scaled(w, 0.75), mul(step, rate)), new_m, new_v};
    }
    const ValueId step = spelling == 0
                             ? direction(over(new_m, 0.4), op("Sqrt", {over(new_v, 0.2)}))
                             : add(direction(new_m, op("Sqrt", {new_v})), scaled(w, 0.25));
    return {op("Sub", {w, mul(step, rate)}), new_m, new_v};
  }

  Outputs momentum(std::int64_t spelling) {
    const ValueId w = input({4});
    const ValueId v = input({4});
    const ValueId g = op("Tanh", {input({4})});
    const ValueId mu = b_->scalar(0.9);
    const ValueId new_v = add(mul(v, mu), spelling == 1 ? scaled(g, -0.1) : g);
    if (spelling == 1) return {add(w, new_v), new_v};
    const ValueId step = spelling == 2 ? add(g, mul(new_v, mu)) : new_v;
    return {op("Sub", {w, mul(step, input({}))}), new_v};
  }

  /// The result, then what a backward pass reads.
  Outputs norm(const Shape& axes, bool divides = false) {
    const ValueId x = input({4, 3, 5});
    const ValueId mean = op("ReduceMean", {x, b_->integers(axes)});
    const ValueId centred = op("Sub", {x, mean});
    const ValueId variance = op("ReduceMean", {mul(centred, centred), b_->integers(axes)});
    const ValueId deviation = op("Sqrt", {add(variance, b_->scalar(0.01))});
    const ValueId factor = divides ? deviation : op("Reciprocal", {deviation});
    const ValueId normalized = op(divides ? "Div" : "Mul", {centred, factor});
    return {add(mul(normalized, input({3, 1})), input({3, 1})), normalized, mean, factor};
  }

  /// The same after `batchnorm_reduce`.
  Outputs reduced_norm() {
    const ValueId x = input({4, 3});
    const Outputs moments =
        b_->add(*builtin_ops().find("fusile", "BatchNormReduce"), {x}, {{"axes", Extents{0}}}, 2);
    const ValueId normalized =
        op(random_->chance(0.5) ? "Div" : "Mul", {op("Sub", {x, moments[0]}), moments[1]});
    const ValueId y = add(mul(normalized, input({3})), input({3}));
    return random_->chance(0.5) ? Outputs{y} : Outputs{y, normalized};
  }

  Outputs batch_norm() {
    return b_->add(*builtin_ops().find("", "BatchNormalization"),
                   {input({4, 3, 2}), input({3}), input({3}), input({3}), input({3})},
                   {{"training_mode", 1}}, 3);
  }

  Outputs relu(bool tests_result) {
    const ValueId x = input({2, 5});
    const ValueId y = op("Relu", {x});
    const ValueId mask = op("Greater", {tests_result ? y : x, b_->scalar(0)});
    return {y, op("Where", {mask, input({2, 5}), b_->scalar(0)})};
  }

  Outputs softmax_gradient(std::int64_t spelling) {
    const ValueId y = input({3, 3});
    const ValueId g = input({3, 3});
    const auto total = [&](ValueId x) {
      return op("ReduceSum", {x, b_->integers({random_->integer(-1, 0)})});
    };
    if (spelling == 2) return {op("Sub", {g, mul(op("Exp", {y}), total(g))})};
    const ValueId product = mul(g, y);
    if (spelling == 1) return {op("Sub", {product, mul(y, total(product))})};
    return {mul(y, op("Sub", {g, total(product)}))};
  }

  Outputs any_part() {
    const std::int64_t spelling = random_->integer(0, 2);
    switch (random_->integer(0, 6)) {
      case 0: return adam(spelling);
      case 1: return momentum(spelling);
      case 2: return norm(spelling == 0 ? Shape{0, 2} : Shape{spelling, -1}, random_->chance(0.3));
      case 3: return reduced_norm();
      case 4: return batch_norm();
      case 5: return relu(spelling == 0);
      default: return softmax_gradient(spelling);
    }
  }

 private:
  ValueId op(std::string_view name, const Outputs& operands) {
    return b_->add(*builtin_ops().find("", name), operands).front();
  }
  ValueId either_way(std::string_view name, ValueId a, ValueId b) {
    return op(name, random_->chance(0.5) ? Outputs{a, b} : Outputs{b, a});
  }
  ValueId add(ValueId a, ValueId b) { return either_way("Add", a, b); }
  ValueId mul(ValueId a, ValueId b) { return either_way("Mul", a, b); }
  ValueId scaled(ValueId x, double factor) { return mul(x, b_->scalar(factor)); }
  ValueId input(const Extents& extents) {
    return b_->input(std::to_string(b_->graph().inputs().size()), to_shape(extents));
  }

  GraphBuilder* b_;
  Random* random_;
};

}  // namespace

TEST_CASE("the training rules hold on random graphs") {
  const pattern::PatternList<Graph> list = rules::training_rules();
  testing::RuleCheckOptions options{.examples = case_count(30)};
  options.example = [](GraphBuilder& b, Random& random) {
    for (const ValueId value : StepWriter(b, random).any_part()) {
      b.output(std::to_string(b.graph().output_count()), value);
    }
  };
  for (const pattern::PatternInfo& rule : list.patterns()) {
    const testing::RuleCheck check = testing::check_rule(list, rule.name, options);
    CHECK_MESSAGE(check, check.report);
  }
}

TEST_CASE("each part of a training step becomes its operator, in training mode only") {
  ExampleBuilder b;
  Random random(5);
  StepWriter step(b, random);
  const auto check_becomes = [&](const Outputs& outputs, std::string_view wanted) {
    for (const ValueId input : b.graph().inputs()) {
      b.give(std::string(b.graph().name(input)),
             random_tensor(random, DType::float32, b.extents(input), 0.1, 1));
    }
    const Example example = b.finish("step", outputs);
    const Graph trained = optimize(example.graph, builtin_training_rules(), {}).graph;
    CHECK(mismatch(example, reference::run(trained, example.inputs)) == "");
    CHECK(operators(trained) == wanted);
    CHECK(operators(rewritten(example).graph) != wanted);
  };
  check_becomes(step.adam(0), "AdamUpdate Mul");
  check_becomes(step.adam(1), "AdamUpdate Mul");
  check_becomes(step.adam(2), "AdamUpdate Neg");
  for (const std::int64_t spelling : {0, 1, 2})
    check_becomes(step.momentum(spelling), "MomentumUpdate Tanh");
  check_becomes(step.norm({0, 2}), "Add BatchNormReduce BatchNormUpdate Reciprocal Sqrt");
  check_becomes(step.norm({1, 2}), "LayerNormalization MulAdd");
  check_becomes(step.relu(false), "ReluWithMask Where");
  check_becomes(step.relu(true), "ReluWithMask Where");
  check_becomes(step.softmax_gradient(0), "SoftmaxGradient");
  check_becomes(step.softmax_gradient(1), "SoftmaxGradient");
  check_becomes(step.softmax_gradient(2), "LogSoftmaxGradient");
}

}  // namespace fusile::test
