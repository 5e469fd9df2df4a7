#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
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

// Tests a rule on random graphs that match it:
//
//     const auto result = fusile::testing::check_rule<MyRule>();
//     CHECK_MESSAGE(result, result.report);
namespace fusile::testing {

struct RuleCheckOptions {
  std::uint64_t seed = 0;
  /// How many rewritten graphs to compare, and how many graphs to build at most to find them.
  std::size_t examples = 100;
  std::size_t attempts = 3000;
  /// With fewer examples than this, the check fails.
  std::size_t fewest_examples = 10;
  reference::Tolerance tolerance{.atol = 1e-4};
  /// Puts NaNs and infinities into the inputs of some examples.
  bool non_finite = false;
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

  explicit operator bool() const { return passed; }
};

}  // namespace fusile::testing

namespace fusile::detail::checking {

class RuleChecker {
 public:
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

  testing::RuleCheck run() {
    Random seeds(options_->seed);
    // The search goes on after a failure, since a later counterexample may be smaller.
    for (std::size_t attempt = 0;
         attempt < options_->attempts && result_.examples < options_->examples; ++attempt) {
      Random random(seeds.bits());
      if (const auto graph = generate(random, options_->example && attempt % 2 == 0)) {
        examine(*graph, random);
      }
    }
    if (result_.counterexample) return result_;
    result_.passed = result_.examples >= std::min(options_->fewest_examples, options_->examples);
    result_.report = join_text("rule ", name_, result_.passed ? " holds on " : " applied to only ",
                               result_.examples, " graphs");
    if (!result_.passed) result_.report += "; give it an `example`. " + nearest_miss();
    return result_;
  }

 private:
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

  [[nodiscard]] std::vector<NamedTensor> inputs_for(const Graph& graph, Random& random) const {
    using Limits = std::numeric_limits<double>;
    Leaves leaves(*entry_->pattern, random);
    const bool spoilt = options_->non_finite && random.chance(0.5);
    std::vector<NamedTensor> inputs;
    for (const ValueId input : graph.inputs()) {
      Tensor tensor = leaves.elements(graph.type(input).dtype, concrete(graph.type(input).shape));
      if (spoilt && is_float(tensor.dtype()) && tensor.size() != 0) {
        std::vector<double> values = tensor.values<double>();
        values[random.bits() % values.size()] =
            random.pick(std::array{Limits::quiet_NaN(), Limits::infinity(), -Limits::infinity()});
        write(tensor.mutable_view(), values);
      }
      inputs.push_back({std::string(graph.name(input)), std::move(tensor)});
    }
    return inputs;
  }

  void examine(const Graph& before, Random& random) {
    Graph after = before;
    std::string fault;
    try {
      std::size_t applied = 0;
      for (const auto& count : pattern::rewrite(after, list_)) applied += count.applied;
      if (applied == 0) {
        if (unmatched_.size() < 8) unmatched_.push_back(before);
        return;
      }
    } catch (const Error& error) {
      fault = error.what();
    }
    std::vector<NamedTensor> inputs;
    std::vector<NamedTensor> expected;
    try {
      inputs = inputs_for(before, random);
      expected = reference::run(before, inputs);
    } catch (const Error&) {
      // The graph itself is at fault, say for an index out of range.
      return;
    }
    ++result_.examples;
    if (fault.empty()) fault = difference(after, inputs, expected);
    if (!fault.empty()) keep_if_smaller(before, after, inputs, fault);
  }

  [[nodiscard]] std::string difference(const Graph& after, const std::vector<NamedTensor>& inputs,
                                       const std::vector<NamedTensor>& expected) const {
    try {
      verify(after);
      const std::vector<NamedTensor> actual = reference::run(after, inputs);
      for (std::size_t at = 0; at < expected.size(); ++at) {
        reference::Tolerance tolerance = options_->tolerance;
        const DType dtype = expected[at].tensor.dtype();
        if (dtype == DType::float16 || dtype == DType::bfloat16) {
          tolerance.share_of_largest = std::max(tolerance.share_of_largest, 0.03);
        }
        const auto found = reference::compare(actual[at].tensor, expected[at].tensor, tolerance);
        if (!found) return join_text(expected[at].name, ": ", found.description);
      }
      return {};
    } catch (const Error& error) {
      return error.what();
    }
  }

  void keep_if_smaller(const Graph& before, const Graph& after,
                       const std::vector<NamedTensor>& inputs, const std::string& fault) {
    auto size = static_cast<std::int64_t>(16 * before.node_count());
    std::string given;
    for (const NamedTensor& input : inputs) {
      size += input.tensor.size();
      given += join_text(input.name, " = ", input.tensor, '\n');
    }
    if (result_.counterexample && size >= smallest_) return;
    smallest_ = size;
    result_.counterexample = before;
    result_.report = join_text("rule ", name_, " is unsound: ", fault, "\n--- before\n", before,
                               "--- after\n", after, "--- with\n", given);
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

}  // namespace fusile::detail::checking

namespace fusile::testing {

/// Builds seeded graphs that match the rule called `name`, over varied ranks, broadcasts, types and
/// attributes; rewrites each with that rule alone; and compares on the reference backend.
[[nodiscard]] inline RuleCheck check_rule(const pattern::PatternList<Graph>& patterns,
                                          std::string_view name,
                                          const RuleCheckOptions& options = {}) {
  return detail::checking::RuleChecker(patterns, name, options).run();
}

/// The same for a rule type, which may mention operators of the user's own.
template <pattern::PatternDefinition R>
[[nodiscard]] RuleCheck check_rule(RuleCheckOptions options = {}) {
  detail::checking::OperatorCollector collector{options.operators == nullptr ? builtin_ops()
                                                                             : *options.operators};
  detail::matching::visit_forms<typename R::match>(collector);
  options.operators = &collector.operators;
  return check_rule(pattern::PatternSet<R>{}, R::name, options);
}

}  // namespace fusile::testing
