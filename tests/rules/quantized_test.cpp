#include <doctest/doctest.h>

#include <cmath>

#include "fusile/rules/builtin.hpp"
#include "fusile/testing/rule_checker.hpp"
#include "rewriting.hpp"
#include "support/quick_run.hpp"

namespace fusile::test {
namespace {

/// Builds what quantisation tools write. Scales are powers of two, so that floats are exact and
/// both forms round alike. With `noise`, some details go wrong in ways that a rule must notice.
class Quantizer {
 public:
  Quantizer(GraphBuilder& b, Random& random, double noise)
      : b_(&b), random_(&random), noise_(noise) {}

  ValueId op(std::string_view name, const std::vector<ValueId>& operands,
             Attributes attributes = {}) {
    return b_->add(*builtin_ops().find("", name), operands, std::move(attributes)).front();
  }

  ValueId activations(const Extents& extents, std::string_view name = "x") {
    return restored(quantized(b_->input(name, to_shape(extents)), 1.0 / 32, -3));
  }

  ValueId quantized(ValueId x, double scale = 1.0 / 16, double zero = 5) {
    return op("QuantizeLinear",
              {x, b_->scalar(slips() ? scale * 2 : scale), b_->scalar(zero, DType::int8)});
  }

  ValueId restored(ValueId q) {
    const auto given = b_->graph().operands(b_->graph().producer(q));
    return op("DequantizeLinear", {q, given[1], given[2]});
  }

  ValueId weights(const Extents& extents, std::int64_t axis) {
    if (slips()) axis = 1 - axis;
    return op("DequantizeLinear",
              {b_->weights(extents, -100, 100, DType::int8), scales(extents[axis], 1.0 / 256),
               b_->weights({extents[axis]}, -3, 3, DType::int8)},
              {{"axis", axis}});
  }

  ValueId bias(std::int64_t channels) {
    if (slips()) return b_->weights({channels});
    const ValueId zeros = b_->weights({channels}, 0, slips() ? 2000 : 0, DType::int32);
    return op("DequantizeLinear",
              {b_->weights({channels}, -5000, 5000, DType::int32), scales(channels, 1.0 / 256 / 32),
               zeros},
              {{"axis", 0}});
  }

  ValueId conv(bool biased = true) {
    return op("Conv",
              {activations({1, 4, 5}), weights({4, 2, 3}, 0), biased ? bias(4) : ValueId::none},
              {{"group", 2}, {"pads", {1, 2}}});
  }

  ValueId gemm(bool transposed) {
    return op("Gemm", {activations({2, 3}), weights({3, 3}, transposed ? 0 : 1), bias(3)},
              {{"transB", transposed}});
  }

  ValueId matmul() { return op("MatMul", {activations({2, 2, 3}), weights({3, 3}, 1)}); }

  ValueId any_graph() {
    switch (random_->integer(0, 7)) {
      case 0: return quantized(conv(random_->chance(0.7)));
      case 1: return quantized(gemm(random_->chance(0.5)));
      case 2: return quantized(random_->chance(0.5) ? matmul() : op("Add", {bias(3), matmul()}));
      case 3: return quantized(op("Relu", {activations({9})}), 1.0 / 64, slips() ? -127 : -128);
      case 4:
        return quantized(
            op("Clip", {activations({9}), b_->scalar(-0.5), b_->scalar(slips() ? 0.25 : 0.5)}),
            1.0 / 256, 0);
      case 5: return quantized(activations({9}), 1.0 / 32, slips() ? 0 : -3);
      case 6: return quantized(op("Transpose", {activations({2, 3})}), 1.0 / 32, -3);
      default:
        return quantized(op("MaxPool", {activations({1, 2, 5})}, {{"kernel_shape", Extents{2}}}),
                         1.0 / 32, -3);
    }
  }

 private:
  bool slips() { return random_->chance(noise_); }

  ValueId scales(std::int64_t count, double largest) {
    std::vector<double> values(count);
    for (int i = 0; i < count; ++i) values[i] = std::ldexp(largest, -(i % 2));
    return b_->constant(Tensor(DType::float32, {count}, values));
  }

  GraphBuilder* b_;
  Random* random_;
  double noise_;
};

}  // namespace

TEST_CASE("the quantisation rules change no integer") {
  const pattern::PatternList<Graph> list = rules::quantized_rules();
  testing::RuleCheckOptions options{.examples = case_count(30),
                                    .tolerance = {.share_of_largest = 1e-5}};
  options.example = [](GraphBuilder& b, Random& random) {
    b.output("y", Quantizer(b, random, 0.15).any_graph());
  };
  for (const pattern::PatternInfo& rule : list.patterns()) {
    const testing::RuleCheck check = testing::check_rule(list, rule.name, options);
    CHECK_MESSAGE(check, check.report);
  }
}

TEST_CASE("quantised layers become integer operators") {
  ExampleBuilder b;
  Random random(3);
  Quantizer q(b, random, 0);
  const auto left_of = [&](ValueId y) {
    const Extents extents = b.extents(b.graph().inputs()[0]);
    b.give("x", random_tensor(random, DType::float32, extents));
    return fused(b, {y});
  };
  CHECK(left_of(q.quantized(q.op("Relu", {q.conv()}), 0.125, -128)) ==
        "QLinearConv QuantizeLinear");
  CHECK(left_of(q.quantized(q.gemm(true))) == "QLinearGemm QuantizeLinear");
  CHECK(left_of(q.quantized(q.op("Add", {q.matmul(), q.bias(3)}))) == "QLinearGemm QuantizeLinear");
  CHECK(left_of(q.quantized(q.matmul())) == "QLinearMatMul QuantizeLinear");
  CHECK(left_of(q.conv(false)) == "Cast ConvInteger Mul QuantizeLinear");
  CHECK(left_of(q.quantized(q.op("Flatten", {q.activations({2, 3, 4})}), 1.0 / 32, -3)) ==
        "Flatten QuantizeLinear");
  // Scales along the summed axis cannot be taken out of the sum.
  CHECK(left_of(q.op("MatMul", {q.activations({2, 3}), q.weights({3, 3}, 0)})).find("Integer") ==
        std::string::npos);
  CHECK(left_of(q.op("MatMul", {q.activations({2, 2, 3}), q.weights({2, 3, 3}, 2)}))
            .find("Integer") == std::string::npos);

  const auto with_bias = [&](double steps) {
    const ValueId bias =
        q.op("DequantizeLinear",
             {b.constant(Tensor(DType::int32, {1}, std::vector{steps})), b.scalar(1.0 / 256 / 32)});
    return q.quantized(q.op("Conv", {q.activations({1, 2, 3}), q.weights({1, 2, 3}, 0), bias}));
  };
  CHECK(left_of(with_bias(1e9)) == "QLinearConv QuantizeLinear");
  CHECK(left_of(with_bias(INT32_MAX)).find("QLinearConv") == std::string::npos);
  const ValueId poisoned = q.op("Clip", {q.activations({9}), b.scalar(std::nan(""))});
  CHECK(left_of(q.quantized(poisoned, 1.0 / 64, -128)).starts_with("Clip"));
}

}  // namespace fusile::test
