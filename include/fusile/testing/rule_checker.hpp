#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "fusile/backend/reference/compare.hpp"
#include "fusile/backend/reference/run.hpp"
#include "fusile/graph/dump.hpp"
#include "fusile/graph/verify.hpp"
#include "fusile/ops/builtin.hpp"
#include "fusile/pattern/explain.hpp"
#include "fusile/pattern/rewrite.hpp"
#include "fusile/testing/detail/generator.hpp"
#include "fusile/testing/detail/judge.hpp"
#include "fusile/testing/detail/variant.hpp"

// Tests a rule on random graphs that match it:
//
//     const auto result = fusile::testing::check_rule<MyRule>();
//     CHECK_MESSAGE(result, result.report);
namespace fusile::testing {

struct RuleCheckOptions {
  std::uint64_t seed = 0;
  /// How many rewritten graphs to compare, each with a few variants, and how many graphs to build
  /// at most to find them.
  std::size_t examples = 100;
  std::size_t attempts = 3000;
  /// With fewer examples than this, the check fails.
  std::size_t fewest_examples = 10;
  /// What may differ beside the error that rounding explains.
  reference::Tolerance tolerance{.atol = 1e-4};
  /// Turn it off for a rule that is meant only for inputs without NaNs and infinities.
  bool non_finite = true;
  /// Builds a graph, outputs included, for a rule whose guard random graphs seldom pass. It takes
  /// turns with the checker's own generator. An `Error` that it throws discards that graph.
  std::function<void(GraphBuilder&, Random&)> example;
  /// What the pattern's operators are taken from; by default, the built-in ones.
  const OpSet* operators = nullptr;
};

struct RuleCheck {
  bool passed = false;
  std::size_t examples = 0;
  /// The smallest graph found on which the rule goes wrong.
  std::optional<Graph> counterexample;
  /// For people: the counterexample before and after, or why too few graphs matched.
  std::string report;
  /// The inputs on which the counterexample goes wrong.
  std::vector<NamedTensor> inputs;

  explicit operator bool() const { return passed; }
};

}  // namespace fusile::testing

namespace fusile::detail::checking {

class RuleChecker {
 public:
  /// Told of each rewrite that the checker finds no fault with.
  using Observer = std::function<void(const Rewritten&)>;

  RuleChecker(pattern::PatternList<Graph> list, std::string_view name,
              const testing::RuleCheckOptions& options)
      : list_(std::move(list)),
        name_(name),
        options_(&options),
        entry_(&matching::ListAccess::entry(list_, matching::ListAccess::place_of(list_, name))) {
    if (list_.find(name)->kind != pattern::PatternKind::rule) {
      fail(ErrorKind::bad_argument, name, " is not a rule");
    }
    for (const pattern::PatternInfo& info : list_.patterns()) list_.disable(info.name);
    list_.enable(name);
  }

  testing::RuleCheck run(const Observer& observer = {}) {
    Random seeds(options_->seed);
    // The search goes on after a failure, since a later counterexample may be smaller.
    for (std::size_t attempt = 0;
         attempt < options_->attempts && result_.examples < options_->examples; ++attempt) {
      Random random(seeds.bits());
      auto graph = generate(random, options_->example && attempt % 2 == 0);
      if (!graph || !examine(*graph, random, observer, true)) continue;
      ++result_.examples;
      if (!result_.counterexample) examine_variants(std::move(*graph), random, observer);
    }
    if (result_.counterexample) return result_;
    if (imprecise_count_ > std::max<std::size_t>(result_.examples / 2, 4)) {
      // Rounding excuses a rare large error on ordinary values, but not a usual one.
      imprecise_.examples = result_.examples;
      return imprecise_;
    }
    result_.passed = result_.examples >= std::min(options_->fewest_examples, options_->examples);
    result_.report = join_text("rule ", name_, result_.passed ? " holds on " : " applied to only ",
                               result_.examples, " graphs");
    if (!result_.passed) result_.report += "; give it an `example`. " + nearest_miss();
    return result_;
  }

  /// What the rule makes of `before`, with its new nodes of constants left standing. Nothing if it
  /// would then apply more or less often.
  [[nodiscard]] std::optional<Graph> unfolded(const Graph& before) const {
    Graph folded = before;
    Graph after = before;
    try {
      if (apply(after, {.fold = false}) == apply(folded)) return after;
    } catch (const Error&) {
      return std::nullopt;  // Only folding makes it settle.
    }
    return std::nullopt;
  }

  /// Compares on further inputs, unless the options rule them out or the graph refuses them.
  void try_inputs(const Rewritten& rewritten, Random& random) {
    for (const NamedTensor& input : rewritten.inputs) {
      const auto elements =
          options_->non_finite ? std::vector<double>() : input.tensor.values<double>();
      if (!std::all_of(elements.begin(), elements.end(),
                       [](double x) { return std::isfinite(x); })) {
        return;
      }
    }
    try {
      judge(rewritten, random);
    } catch (const Error&) {
      return;
    }
  }

 private:
  static constexpr int variants_per_example = 4;
  static constexpr int hard_inputs_per_graph = 6;

  [[nodiscard]] std::optional<Graph> generate(Random& random, bool by_example) const {
    try {
      if (by_example) {
        GraphBuilder builder(random.bits());
        options_->example(builder, random);
        return builder.finish();
      }
      const OpSet* operators = options_->operators;
      return Generator(*entry_, operators == nullptr ? builtin_ops() : *operators, random).run();
    } catch (const Error&) {
      return std::nullopt;
    }
  }

  std::size_t apply(Graph& graph, const pattern::RewriteOptions& options = {}) const {
    std::size_t applied = 0;
    for (const auto& count : pattern::rewrite(graph, list_, options)) applied += count.applied;
    return applied;
  }

  /// A walk from the graph, one change at a time, among those to which the rule still applies.
  void examine_variants(Graph graph, Random& random, const Observer& observer) {
    for (int tries = 0, found = 0; tries < 4 * variants_per_example && found < variants_per_example;
         ++tries) {
      std::optional<Graph> variant;
      try {
        variant = Variant::of(graph, random);
      } catch (const Error&) {
        continue;
      }
      if (!examine(*variant, random, observer, false)) continue;
      graph = std::move(*variant);
      ++found;
    }
  }

  /// Whether the graph runs, and the rule applies to it.
  bool examine(const Graph& before, Random& random, const Observer& observer, bool as_built) {
    Graph after = before;
    std::string fault;
    try {
      if (apply(after) == 0) {
        if (unmatched_.size() < 8) unmatched_.push_back(before);
        return false;
      }
      verify(after);
    } catch (const Error& error) {
      fault = error.what();
    }
    const bool positive = random.chance(0.4);
    std::vector<NamedTensor> inputs;
    try {
      inputs = inputs_for(before, [&](DType dtype, const Extents& extents) {
        return ordinary_tensor(random, dtype, extents, positive);
      });
      if (!fault.empty()) {
        (void)reference::run(before, inputs);
        keep({before, after, inputs}, fault);
        return true;
      }
      if (judge({before, after, inputs}, random, as_built ? &imprecise_ : nullptr) && as_built) {
        ++imprecise_count_;
      }
    } catch (const Error&) {
      // The graph itself is at fault, say for an index out of range.
      return false;
    }
    if (!is_steered(before)) try_hard_inputs(before, after, random);
    if (observer && !result_.counterexample) observer({before, after, inputs});
    return true;
  }

  void try_hard_inputs(const Graph& before, const Graph& after, Random& random) {
    std::vector<double> landmarks;
    add_landmarks(before, landmarks);
    add_landmarks(after, landmarks);
    for (int left = hard_inputs_per_graph; left > 0; --left) {
      HardValues hard(random, landmarks, options_->non_finite);
      const auto inputs = inputs_for(
          before, [&](DType dtype, const Extents& extents) { return hard.tensor(dtype, extents); });
      try_inputs({before, after, inputs}, random);
    }
  }

  /// Compares the two sides, and keeps them as the counterexample if they are the smallest yet.
  /// Says whether only rounding made up for a difference. Throws if the first side cannot run.
  bool judge(const Rewritten& rewritten, Random& random, testing::RuleCheck* excused = nullptr) {
    Judgement judgement(rewritten, options_->tolerance);
    if (!judgement.differs()) return false;
    if (excused != nullptr) record(*excused, rewritten, judgement.description());
    if (!is_smallest(rewritten)) return false;
    judgement.allow_for_rounding(random);
    if (judgement.differs()) keep(rewritten, judgement.description());
    return !judgement.differs();
  }

  static std::vector<NamedTensor> inputs_for(const Graph& graph, const auto& make) {
    std::vector<NamedTensor> inputs;
    for (const ValueId input : graph.inputs()) {
      const TensorType& type = graph.type(input);
      inputs.push_back({std::string(graph.name(input)), make(type.dtype, concrete(type.shape))});
    }
    return inputs;
  }

  /// Whether inputs may decide a size or a count of rounds, which huge ones must not.
  static bool is_steered(const Graph& graph) {
    for (const NodeId node : graph.sorted_nodes()) {
      if (graph.op(node).op_class == OpClass::control) return true;
      for (std::size_t at = 0; at < graph.operand_count(node); ++at) {
        const ValueId operand = graph.operand(node, at);
        if (operand != ValueId::none && graph.op(node).operand(at).decides_shape &&
            !graph.is_constant(operand) && graph.dims(operand) == nullptr) {
          return true;
        }
      }
    }
    return false;
  }

  static std::int64_t size_of_case(const Rewritten& rewritten) {
    auto size = static_cast<std::int64_t>(16 * rewritten.before.node_count());
    for (const NamedTensor& input : rewritten.inputs) size += input.tensor.size();
    return size;
  }

  [[nodiscard]] bool is_smallest(const Rewritten& rewritten) const {
    return !result_.counterexample || size_of_case(rewritten) < smallest_;
  }

  void keep(const Rewritten& rewritten, const std::string& fault) {
    if (!is_smallest(rewritten)) return;
    smallest_ = size_of_case(rewritten);
    record(result_, rewritten, fault);
  }

  void record(testing::RuleCheck& check, const Rewritten& rewritten,
              const std::string& fault) const {
    check.counterexample = rewritten.before;
    check.inputs.assign(rewritten.inputs.begin(), rewritten.inputs.end());
    check.report = join_text("rule ", name_, " is unsound: ", fault, "\n--- before\n",
                             rewritten.before, "--- after\n", rewritten.after, "--- with\n");
    for (const NamedTensor& input : check.inputs) {
      check.report += join_text(input.name, " = ", input.tensor, '\n');
    }
  }

  [[nodiscard]] std::string nearest_miss() const {
    for (const Graph& graph : unmatched_) {
      for (const auto& miss : pattern::nearest_misses(graph, list_, name_, 1)) {
        return join_text("One miss: ", miss.reason, ", in\n", graph);
      }
    }
    return "No valid graph of its form was found.";
  }

  pattern::PatternList<Graph> list_;
  std::string_view name_;
  const testing::RuleCheckOptions* options_;
  const matching::Entry<Graph>* entry_;
  testing::RuleCheck result_;
  /// The last example that only rounding excused on ordinary inputs, and how many there were.
  testing::RuleCheck imprecise_;
  std::size_t imprecise_count_ = 0;
  std::vector<Graph> unmatched_;
  std::int64_t smallest_ = 0;
};

struct OperatorCollector {
  OpSet operators;

  template <class P>
  void see() {
    if constexpr (requires { typename P::OperatorType; }) {
      operators.add<typename P::OperatorType>();
    }
  }
};

/// Those of the options, and any of the user's own that `R` mentions.
template <pattern::PatternDefinition R>
OpSet operators_for(const testing::RuleCheckOptions& options) {
  OperatorCollector collector{options.operators == nullptr ? builtin_ops() : *options.operators};
  matching::visit_forms<typename R::match>(collector);
  return std::move(collector.operators);
}

}  // namespace fusile::detail::checking

namespace fusile::testing {

/// Builds seeded graphs that match the rule called `name`, over varied ranks, broadcasts, types and
/// attributes; rewrites each with that rule alone; and compares on the reference backend, with
/// ordinary inputs and with those at which rules go wrong: wide, tied, zero, huge or not finite.
[[nodiscard]] inline RuleCheck check_rule(const pattern::PatternList<Graph>& patterns,
                                          std::string_view name,
                                          const RuleCheckOptions& options = {}) {
  return detail::checking::RuleChecker(patterns, name, options).run();
}

/// The same for a rule type, which may mention operators of the user's own.
template <pattern::PatternDefinition R>
[[nodiscard]] RuleCheck check_rule(RuleCheckOptions options = {}) {
  const OpSet operators = detail::checking::operators_for<R>(options);
  options.operators = &operators;
  return check_rule(pattern::PatternSet<R>{}, R::name, options);
}

}  // namespace fusile::testing
