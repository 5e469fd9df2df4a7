#include <doctest/doctest.h>

#include <cmath>
#include <limits>
#include <map>
#include <set>

#include "fusile/ops/dtype_codes.hpp"
#include "fusile/rules/builtin.hpp"
#include "fusile/testing/evidence.hpp"
#include "support/example.hpp"
#include "support/quick_run.hpp"
#include "testing/solver.hpp"

namespace fusile::test {
namespace {

/// Draws graphs for the rules whose guards the checker's own graphs seldom pass. Some are near
/// misses on purpose, and some are invalid, which the checker discards.
class Sampler : public ExampleBuilder {
 public:
  explicit Sampler(Random& random) : ExampleBuilder(random.bits()), random_(&random) {}

  ValueId attention() {
    Extents q = any_extents(2, 5);
    Extents keys = perhaps_broadcast(q, 2, 0.2);
    keys[q.size() - 2] = q.back();
    keys.back() = random_->integer(1, 4);
    Extents v = perhaps_broadcast(keys, 2, 0.1);
    v[q.size() - 2] = keys.back();
    ValueId scores = op("MatMul", {perhaps_scaled(data(q)), perhaps_scaled(data(keys))});
    const Shape shape = type(scores).shape;
    scores = perhaps_scaled(scores);
    if (random_->chance(0.2)) scores = with("Mul", op("Tanh", {scores}), random_->real(-1, 3));
    for (std::int64_t left = random_->integer(0, 3); left > 0; --left) scores = masked(scores);
    ValueId weights = op("Softmax", {scores});
    if (random_->chance(0.3)) weights = op("Where", {op("IsNaN", {weights}), scalar(0), weights});
    if (type(weights).shape != shape && random_->chance(0.8)) weights = reshape(weights, shape);
    return op("MatMul", {weights, data(v)});
  }

  ValueId rotary() {
    const ValueId x = rotatable();
    return rotated(x, table(extents(x)), table(extents(x)));
  }

  ValueId rotary_halves() {
    const ValueId x = rotatable();
    const std::int64_t half = extents(x).back() / 2;
    const std::array halves{slice(x, -1, 0, half), slice(x, -1, -half, 2 * half)};
    const std::array tables{table(extents(halves[0])), table(extents(halves[0]))};
    const auto term = [&](std::size_t part, std::size_t by) {
      return op("Mul", {halves[part], tables[by]});
    };
    return op("Concat", {op("Sub", {term(0, 0), term(1, 1)}), op("Add", {term(1, 0), term(0, 1)})},
              {{"axis", -1}});
  }

  ValueId group_norm() {
    const Extents shape = any_extents(3, 5);
    const Extents groups{random_->integer(1, shape[1])};
    const ValueId rows = reshape(data(shape), {random_->chance(0.8) ? 0 : 1, groups[0], -1});
    const ValueId y =
        op("InstanceNormalization", {rows, weights(groups, 1, 1), weights(groups, 0, 0)});
    return reshape(y, to_shape(shape));
  }

  ValueId norm_casts() {
    const DType narrow = random_->chance(0.5) ? DType::float16 : DType::bfloat16;
    const ValueId x =
        op("Cast", {data(any_extents(1, 4), -2, 2, narrow)}, {{"to", onnx_code(DType::float32)}});
    const std::string_view name =
        random_->pick(std::array{"Softmax", "LayerNormalization", "RMSNormalization"});
    const ValueId ones = name == "Softmax" ? ValueId::none : weights({extents(x).back()}, 1, 1);
    return op("Cast", {op(name, {x, ones})}, {{"to", onnx_code(narrow)}});
  }

  ValueId split_concat() {
    const ValueId x = data(any_extents(1, 3));
    const auto any_axis = [&] { return random_->integer(0, std::ssize(extents(x)) - 1); };
    const std::int64_t axis = any_axis();
    const std::int64_t cut = random_->integer(0, extents(x)[axis]);
    std::vector<ValueId> pieces = split(x, axis, {cut, extents(x)[axis] - cut});
    if (random_->chance(0.3)) std::swap(pieces[0], pieces[1]);
    return op("Concat", pieces, {{"axis", any_axis()}});
  }

  /// Terms may repeat a label, or have one of their own that is summed away.
  ValueId einsum_matmul() {
    const Extents sizes = any_extents(5, 5);
    std::string equation;
    std::vector<ValueId> operands;
    for (const char* end : {",", "->"}) {
      Extents shape;
      for (std::int64_t left = random_->integer(1, 3); left > 0; --left) {
        const std::int64_t label = random_->integer(0, 4);
        equation += static_cast<char>('a' + label);
        shape.push_back(random_->chance(0.1) ? 1 : sizes[label]);
      }
      equation += end;
      operands.push_back(data(shape));
    }
    std::string result;
    for (const char label : std::string_view("abcde")) {
      const auto count = std::count(equation.begin(), equation.end(), label);
      if (count != 0 && random_->chance(count == 1 ? 0.9 : 0.4)) {
        result.insert(result.begin() + random_->integer(0, std::ssize(result)), label);
      }
    }
    return op("Einsum", operands, {{"equation", equation + result}});
  }

  /// The velocity is an output too.
  ValueId momentum_update() {
    const Extents shape = any_extents(0, 3);
    const auto times_coefficient = [&](ValueId x, double chance) {
      if (!random_->chance(chance)) return x;
      return op("Mul", {x, random_->chance(0.5) ? data(Extents()) : scalar(random_->real(-1, 1))});
    };
    const ValueId momentum = data(Extents());
    const ValueId push = times_coefficient(data(perhaps_broadcast(shape, 0, 0.1)), 0.5);
    const auto advanced = [&](ValueId v) { return op("Add", {op("Mul", {v, momentum}), push}); };
    side_output_ = advanced(data(shape));
    const ValueId step = random_->chance(0.5) ? advanced(side_output_) : side_output_;
    return op(random_->chance(0.5) ? "Add" : "Sub", {data(shape), times_coefficient(step, 0.7)});
  }

  /// Copies what has been drawn into the checker's builder.
  void hand_over(ValueId result, GraphBuilder& to) const {
    std::map<ValueId, ValueId> copies{{ValueId::none, ValueId::none}};
    for (const ValueId x : graph().inputs()) {
      copies[x] = to.input(graph().name(x), type(x).shape, type(x).dtype);
    }
    for (const NodeId node : graph().sorted_nodes()) {
      std::vector<ValueId> operands;
      for (const ValueId x : graph().operands(node)) {
        operands.push_back(copies.contains(x) ? copies[x]
                                              : copies[x] = to.constant(*graph().constant(x)));
      }
      const auto made =
          to.add(graph().op(node), operands, graph().attributes(node), graph().result_count(node));
      for (std::size_t at = 0; at < made.size(); ++at) copies[graph().result(node, at)] = made[at];
    }
    to.output("y", copies[result]);
    if (side_output_ != ValueId::none) to.output("z", copies[side_output_]);
  }

 private:
  Extents any_extents(std::int64_t least, std::int64_t most) {
    Extents shape(random_->integer(least, most));
    for (std::int64_t& extent : shape) extent = random_->integer(1, 4);
    return shape;
  }

  /// Turns some extents into 1, but not the last `kept`.
  Extents perhaps_broadcast(Extents shape, std::size_t kept, double chance) {
    for (std::size_t axis = 0; axis + kept < shape.size(); ++axis) {
      if (random_->chance(chance)) shape[axis] = 1;
    }
    return shape;
  }

  ValueId table(const Extents& shape, DType dtype = DType::float32) {
    Extents narrowed = perhaps_broadcast(shape, 0, 0.3);
    if (random_->chance(0.4)) narrowed.erase(narrowed.begin());
    return data(narrowed, -1, 1, dtype);
  }

  ValueId rotatable() {
    Extents shape = any_extents(1, 4);
    shape.back() *= 2;
    return data(shape);
  }

  ValueId perhaps_scaled(ValueId x) {
    if (random_->chance(0.6)) return x;
    const double factor = random_->real(0.5, 2);
    return with(random_->chance(0.5) ? "Mul" : "Div", x, factor);
  }

  ValueId masked(ValueId scores) {
    Extents shape = extents(scores);
    const std::int64_t kind = random_->integer(0, 2);
    if (kind == 0) return op("Add", {table(shape), scores});
    if (kind == 1) {
      if (shape.size() > 2) std::swap(shape[0], shape[random_->chance(0.8) ? shape.size() - 3 : 1]);
      if (random_->chance(0.5)) shape.insert(shape.begin(), 1);
      return reshape(scores, to_shape(shape));
    }
    const ValueId condition = table(shape, DType::boolean);
    const ValueId fill = scalar(random_->pick(
        std::array<double, 4>{-HUGE_VAL, std::numeric_limits<float>::lowest(), -1e9, -2}));
    return random_->chance(0.5) ? op("Where", {condition, fill, scores})
                                : op("Where", {condition, scores, fill});
  }

  Random* random_;
  ValueId side_output_ = ValueId::none;
};

testing::RuleCheckOptions options_for(std::string_view rule) {
  const std::map<std::string_view, ValueId (Sampler::*)()> samplers{
      {"attention", &Sampler::attention},         {"group_norm", &Sampler::group_norm},
      {"norm_casts", &Sampler::norm_casts},       {"rotary", &Sampler::rotary},
      {"rotary_halves", &Sampler::rotary_halves}, {"split_concat", &Sampler::split_concat},
      {"einsum_matmul", &Sampler::einsum_matmul}, {"momentum_update", &Sampler::momentum_update}};
  testing::RuleCheckOptions options{
      .examples = case_count(rule == "attention" || rule == "einsum_matmul" ? 150 : 20)};
  if (const auto sampler = samplers.find(rule); sampler != samplers.end()) {
    options.example = [draw = sampler->second](GraphBuilder& b, Random& random) {
      Sampler drawn(random);
      drawn.hand_over((drawn.*draw)(), b);
    };
  }
  return options;
}

TEST_CASE("every built-in rule passes the rule checker, and those listed as proved are") {
  const auto all = builtin_training_rules();
  const auto quantized = rules::quantized_rules();
  const auto spellings = rules::spelling_rules();
  const testing::Solver solver = solver_if_any();
  const std::set<std::string_view> need_solver{"unit_factor", "cast_round_trip", "merge_clips",
                                               "relu_mask"};
  for (const pattern::PatternInfo& rule : all.patterns()) {
    const bool listed = testing::evidence_for(rule.name) == "proved";
    // These need graphs of their own, and are checked in their families' test files.
    if (spellings.find(rule.name) != nullptr || rule.name == "packed_product") continue;
    if (!listed && (quantized.find(rule.name) != nullptr || rule.name == "adam_update")) continue;
    const testing::RuleProof proof =
        testing::prove_rule(all, rule.name, solver, options_for(rule.name));
    CHECK_MESSAGE(proof.check, proof.report);
    if (listed && (solver || !need_solver.contains(rule.name))) CHECK_MESSAGE(proof, proof.report);
    // A quick run may see only the graphs that are easy to prove.
    if (!listed && case_count(10) == 10) CHECK_FALSE_MESSAGE(proof, proof.report);
  }
}

TEST_CASE("at least half of the built-in rules are proved") {
  const auto all = builtin_training_rules();
  for (const std::string_view name : detail::proved_rules) CHECK(all.find(name) != nullptr);
  CHECK(2 * detail::proved_rules.size() >= all.patterns().size());
}

}  // namespace
}  // namespace fusile::test
