#include <cmath>
#include <map>
#include <memory>
#include <numbers>

#include "fusile/testing/evidence.hpp"
#include "fusile/testing/rule_prover.hpp"
#include "rules/rewriting.hpp"
#include "support/quick_run.hpp"
#include "testing/solver.hpp"

namespace fusile::test {
namespace {

/// Writes formulas as other frameworks' exporters do. With `slips`, some are nearly those formulas.
class Exporter {
 public:
  Exporter(GraphBuilder& b, Random& random, bool slips) : b_(&b), random_(&random), slips_(slips) {}

  ValueId flax_rms_norm() {
    const ValueId x = rows();
    return op("Mul", {x, op("Mul", {inverse_root(kept(mean(op("Mul", {x, x})))), weight(x)})});
  }

  ValueId flax_layer_norm() {
    const ValueId x = rows();
    const ValueId centre = mean(x);
    const ValueId spread = op("Sub", {mean(op("Mul", {x, x})), op("Mul", {centre, centre})});
    const ValueId variance = kept(op("Max", {b_->scalar(slip() ? 1 : 0), spread}));
    const ValueId factor = op("Mul", {inverse_root(variance), weight(x)});
    return op("Add", {op("Mul", {op("Sub", {x, kept(centre)}), factor}), weight(x)});
  }

  ValueId keras3_layer_norm() {
    const ValueId x = rows();
    const auto average = [&](ValueId value) {
      return op("ReduceMean", {value, b_->integers({slip() ? 0 : -1})});
    };
    const ValueId centre = average(x);
    const ValueId centred = op("Sub", {x, centre});
    ValueId k = inverse_root(average(op("Mul", {centred, centred})));
    if (random_->chance(0.7)) k = op("Mul", {k, weight(x)});
    const ValueId shift = random_->chance(0.7) ? op("Sub", {weight(x), op("Mul", {centre, k})})
                                               : op("Mul", {op("Neg", {centre}), k});
    return op("Add", {op("Mul", {x, k}), shift});
  }

  ValueId keras2_layer_norm() {
    const ValueId x = rows();
    const Shape shape = b_->type(x).shape;
    const std::int64_t count = element_count(shape).value() / shape.back().value();
    const ValueId channels = reshape(x, {1, count, shape.back(), 1});
    const auto axes = [&] { return b_->integers(slip() ? Shape{0, 3, 2} : Shape{0, 2, 3}); };
    const ValueId centre = op("ReduceMean", {channels, axes()});
    const ValueId centred = op("Sub", {channels, centre});
    // As the rules leave it, or as it is written.
    const ValueId variance =
        slips_ ? op("ReduceMean", {op("Mul", {centred, centred}), axes()}, {{"keepdims", 0}})
               : over(op("ReduceSumSquare", {centred, axes()}, {{"keepdims", 0}}), shape.back());
    const ValueId y =
        op("BatchNormalization",
           {channels, b_->weights({count}, 1, 1), b_->weights({count}, 0, slip() ? 1 : 0),
            op("Squeeze", {centre, axes()}), variance},
           {{"epsilon", 1e-3}});
    return reshape(y, slip() ? Shape{-1} : shape);
  }

  ValueId divided_sum() {
    const ValueId x = rows();
    const ValueId sum =
        op(random_->chance(0.5) ? "ReduceSum" : "ReduceSumSquare",
           {x, b_->integers({slip() ? 0 : -1})}, {{"keepdims", random_->integer(0, 1)}});
    return over(sum, b_->type(x).shape.back());
  }

  ValueId channels_last() {
    ValueId y = transpose(input({2, 3, 4, 5}), {0, 2, 3, 1});
    for (std::int64_t left = random_->integer(1, 3); left > 0; --left) {
      switch (random_->integer(0, 4)) {
        case 0: y = op("Tanh", {y}); break;
        case 1: y = op("Sub", {b_->scalar(2), y}); break;
        case 2: y = op("Clip", {y, ValueId::none, b_->scalar(0.5)}); break;
        case 3: y = op("Pad", {y, b_->integers({0, 1, 0, 0, 0, 2, 1, 0}), b_->scalar(3)}); break;
        default:
          y = op("Pad", {y, b_->integers({1, 0, 0, 1}), ValueId::none, b_->integers({-1, 1})},
                 {{"mode", "edge"}});
      }
    }
    return transpose(y, slip() ? Extents{0, 2, 3, 1} : Extents{0, 3, 1, 2});
  }

  ValueId biased_heads() {
    const ValueId layer = b_->add<op::Linear>({input({6, 3}), b_->weights({3, 4})});
    const Extents extents =
        slip() ? random_->pick(std::array{Extents{2}, Extents{2, 1}, Extents{3, 2, 2}})
        : random_->chance(0.5) ? Extents{2, 2}
                               : Extents{};
    return op(random_->pick(std::array{"Add", "Mul", "Div"}),
              {reshape(layer, {2, 3, 2, 2}), b_->weights(extents, 1, 2)});
  }

  ValueId interleaved_rotary() {
    const std::int64_t pairs = random_->integer(1, 4);
    const ValueId x = input({2, 3, 2 * pairs});
    const auto every_other = [&](std::int64_t first) {
      return op("Slice", {x, b_->integers({first}), b_->integers({INT64_MAX}), b_->integers({2}),
                          b_->integers({2})});
    };
    const auto column = [&](ValueId value) { return op("Unsqueeze", {value, b_->integers({3})}); };
    const bool swapped = slip();
    const ValueId columns = op(
        "Concat",
        {column(op("Neg", {every_other(swapped ? 0 : 1)})), column(every_other(swapped ? 1 : 0))},
        {{"axis", slip() ? 2 : 3}});
    const auto table = [&] { return b_->weights({3, slip() ? 1 : 2 * pairs}); };
    return op("Add",
              {op("Mul", {x, table()}), op("Mul", {reshape(columns, {2, 3, 2 * pairs}), table()})});
  }

  /// Two carried values that change places, a captured one, the step's number, and a scan.
  ValueId loop() {
    GraphBuilder body;
    const ValueId step = body.input("step", {}, DType::int64);
    const ValueId going = body.input("going", {}, DType::boolean);
    const std::array given{body.input("a", {3}), body.input("b", {3}), body.input("outer", {3})};
    const ValueId sum = body.add<op::Add>({given[0], body.add<op::Cast>({step}, {{"to", 1}})});
    body.output("more", slip() ? body.add<op::Less>({step, body.scalar(0, DType::int64)}) : going);
    body.output("new_a", given[1]);
    body.output("new_b", body.add<op::Mul>({sum, given[2]}));
    body.output("scan", sum);
    const auto results = b_->add<op::Loop>(
        {b_->scalar(static_cast<double>(random_->integer(slips_ ? 0 : 1, 4)), DType::int64),
         ValueId::none, input({3}), input({3}), input({3})},
        {{"body", std::make_shared<const Graph>(body.finish())}, {"carried", 2}}, 3);
    return op("Sub", {op("Sub", {results[2], results[0]}), op("Neg", {results[1]})});
  }

 private:
  bool slip() { return slips_ && random_->chance(0.15); }
  ValueId op(std::string_view name, const std::vector<ValueId>& operands,
             Attributes attributes = {}) {
    return b_->add(*builtin_ops().find("", name), operands, std::move(attributes)).front();
  }
  ValueId input(const Shape& shape) {
    return b_->input(std::to_string(b_->graph().inputs().size()), shape);
  }
  ValueId rows() {
    return input({random_->integer(2, 3), random_->integer(2, 4), random_->integer(4, 6)});
  }
  ValueId weight(ValueId x) { return b_->weights({b_->type(x).shape.back().value()}); }
  ValueId reshape(ValueId x, const Shape& shape) { return op("Reshape", {x, b_->integers(shape)}); }
  ValueId transpose(ValueId x, const Extents& order) {
    return op("Transpose", {x}, {{"perm", order}});
  }
  ValueId over(ValueId x, const Dim& count) {
    return op("Div", {x, b_->scalar(static_cast<double>(count.value()))});
  }
  ValueId mean(ValueId x) {
    const std::vector operands{x, b_->integers({2})};
    if (slips_) return op("ReduceMean", operands, {{"keepdims", 0}});
    return over(op("ReduceSum", operands, {{"keepdims", 0}}), b_->type(x).shape[2]);
  }
  ValueId kept(ValueId x) { return op("Unsqueeze", {x, b_->integers({slip() ? 1 : 2})}); }
  ValueId inverse_root(ValueId x) {
    return op("Reciprocal", {op("Sqrt", {op("Add", {x, b_->scalar(1e-3)})})});
  }

  GraphBuilder* b_;
  Random* random_;
  bool slips_;
};

using Formula = ValueId (Exporter::*)();

std::string exported(Formula formula, std::uint64_t seed = 0) {
  ExampleBuilder b;
  Random random(seed);
  const ValueId y = (Exporter(b, random, false).*formula)();
  for (const ValueId input : b.graph().inputs()) {
    b.give(std::string(b.graph().name(input)),
           random_tensor(random, DType::float32, b.extents(input)));
  }
  return fused(b, {y});
}

TEST_CASE("the norms of Flax and Keras become one operator") {
  for (std::uint64_t seed = 0; seed < 6; ++seed) {
    CHECK(exported(&Exporter::flax_rms_norm, seed) == "RMSNormalization");
    CHECK(exported(&Exporter::flax_layer_norm, seed) == "LayerNormalization");
    CHECK(exported(&Exporter::keras3_layer_norm, seed) == "LayerNormalization");
    CHECK(exported(&Exporter::keras2_layer_norm, seed) == "LayerNormalization");
  }
}

TEST_CASE("other layouts and short loops leave no trace") {
  for (std::uint64_t seed = 0; seed < 6; ++seed) {
    CHECK(exported(&Exporter::channels_last, seed).find("Transpose") == std::string::npos);
    CHECK(exported(&Exporter::biased_heads, seed) == "Linear Reshape");
    CHECK(exported(&Exporter::interleaved_rotary, seed) == "Reshape Reshape Rotary");
    CHECK(exported(&Exporter::loop, seed).find("Loop") == std::string::npos);
  }
}

TEST_CASE("GELU through erfc") {
  ExampleBuilder b;
  const auto gelu = [&](double factor) {
    const ValueId x = b.data({3, 5});
    const ValueId erf = b.op("Erf", {b.with("Mul", b.op("Neg", {x}), factor)});
    return fused(b, {b.op("Mul", {b.with("Mul", x, 0.5), b.op("Sub", {b.scalar(1), erf})})});
  };
  CHECK(gelu(1 / std::numbers::sqrt2) == "Gelu");
  CHECK(gelu(-1 / std::numbers::sqrt2) != "Gelu");
}

TEST_CASE("attention as Keras has it, all of einsums") {
  ExampleBuilder b;
  const auto einsum = [&](const char* equation, ValueId left, ValueId right) {
    return b.op("Einsum", {left, right}, {{"equation", equation}});
  };
  const ValueId x = b.data({2, 5, 6});
  const auto heads = [&] {
    return b.op("Add", {einsum("abc,cde->abde", x, b.weights({6, 2, 3})), b.weights({2, 3})});
  };
  const ValueId scores = einsum("aecd,abcd->acbe", heads(), b.with("Mul", heads(), 0.3));
  const std::string left =
      fused(b, {einsum("acbe,aecd->abcd", b.op("Softmax", {scores}), heads())});
  CHECK(left.starts_with("Linear Reshape"));
  CHECK(left.find("ScaledAttention Split Transpose") != std::string::npos);
}

TEST_CASE("ONNX's Attention with a past") {
  for (const int causal : {0, 1}) {
    ExampleBuilder b;
    const std::vector operands{b.data({2, 4, 3, 5}), b.data({2, 2, 3, 5}), b.data({2, 2, 3, 6}),
                               b.data({2, 1, 3, 7}), b.data({2, 2, 4, 5}), b.data({2, 2, 4, 6})};
    const std::string left = fused(b, b.add<op::Attention>(operands, {{"is_causal", causal}}, 3));
    CHECK(left ==
          (causal == 0 ? "Concat Concat ScaledAttention" : "Concat Concat ScaledAttention Where"));
    const std::vector plain{b.data({2, 2, 3, 5}), b.data({2, 2, 3, 5}), b.data({2, 2, 3, 6})};
    CHECK(fused(b, b.add<op::Attention>(plain, {{"is_causal", causal}}, 4)) == "Attention");
  }
}

TEST_CASE("the rules for other spellings pass the rule checker, and those listed as proved are") {
  const std::map<std::string_view, Formula> formulas{
      {"sum_as_mean", &Exporter::divided_sum},
      {"keep_reduced_axes", &Exporter::flax_rms_norm},
      {"scale_after_norm", &Exporter::flax_rms_norm},
      {"centre_first", &Exporter::keras3_layer_norm},
      {"layer_norm_moments", &Exporter::flax_layer_norm},
      {"layer_norm_channels", &Exporter::keras2_layer_norm},
      {"between_transposes", &Exporter::channels_last},
      {"scale_shift_view", &Exporter::biased_heads},
      {"rotary_pairs", &Exporter::interleaved_rotary},
      {"unroll_loop", &Exporter::loop}};
  const pattern::PatternList<Graph> list = rules::spelling_rules();
  for (const pattern::PatternInfo& rule : list.patterns()) {
    testing::RuleCheckOptions options{.examples = case_count(30)};
    options.example = [formula = formulas.at(rule.name)](GraphBuilder& b, Random& random) {
      b.output("y", (Exporter(b, random, true).*formula)());
    };
    const testing::RuleProof proof = testing::prove_rule(list, rule.name, solver_if_any(), options);
    CHECK_MESSAGE(proof.check, proof.report);
    if (solver_if_any() && testing::evidence_for(rule.name) == "proved")
      CHECK_MESSAGE(proof, proof.report);
  }
}

}  // namespace
}  // namespace fusile::test
