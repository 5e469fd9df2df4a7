#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "fusile/testing/detail/field_run.hpp"
#include "fusile/testing/detail/smt_query.hpp"
#include "fusile/testing/rule_checker.hpp"

// Proves a rule for all values of the inputs, on each graph that the rule checker builds:
//
//     const auto proof = fusile::testing::prove_rule<MyRule>(fusile::testing::ask_z3);
//     CHECK_MESSAGE(proof, proof.report);
namespace fusile::testing {

/// Takes a script in SMT-LIB 2, and returns what the solver prints. fusile/testing/z3.hpp has one.
using Solver = std::function<std::string(const std::string&)>;

/// What the floating-point operators are taken to compute in. Integers wrap around in both.
enum class Arithmetic : std::uint8_t { reals, floats };

constexpr std::string_view to_string(Arithmetic arithmetic) {
  return arithmetic == Arithmetic::reals ? "reals" : "floats";
}

enum class Verdict : std::uint8_t { unknown, proved, refuted };

struct RuleProof {
  Verdict verdict = Verdict::unknown;
  /// Over the floats, results are equal but for the sign of a zero. Over the reals, they are equal
  /// wherever both are defined, and may round differently.
  Arithmetic over = Arithmetic::reals;
  /// The graphs that it is proved for, each with its shapes, attributes and constants.
  std::vector<Graph> graphs;
  /// The test that goes with every proof. It has the counterexample of a refuted rule.
  RuleCheck check;
  /// For people: what is proved, the counterexample, or what stood in the way.
  std::string report;

  explicit operator bool() const { return verdict == Verdict::proved; }
};

}  // namespace fusile::testing

namespace fusile::detail::checking {

/// Works from the graphs before and after, and so knows nothing of how the rule is written.
class RuleProver {
 public:
  RuleProver(const pattern::PatternList<Graph>& list, std::string_view name,
             const testing::Solver& solver, const testing::RuleCheckOptions& options)
      : checker_(list, name, options), name_(name), solver_(&solver), random_(~options.seed) {
    proof_.over = testing::Arithmetic::floats;
  }

  testing::RuleProof run() {
    proof_.check = checker_.run([&](const Rewritten& rewritten) { consider(rewritten); });
    if (proof_.check.counterexample) proof_.verdict = testing::Verdict::refuted;
    if (!proof_.check) {
      proof_.report = proof_.check.report;
    } else if (failures_ != 0 || proof_.graphs.empty()) {
      proof_.report = join_text(proof_.check.report, ", but is not proved: ", obstacle_);
    } else {
      proof_.verdict = testing::Verdict::proved;
      proof_.report = join_text("rule ", name_, " is proved over the ", proof_.over,
                                " for all values of the inputs of ", proof_.graphs.size(),
                                " graphs", extent_of_proof());
      return std::move(proof_);
    }
    proof_.graphs.clear();
    return std::move(proof_);
  }

 private:
  using Arithmetic = testing::Arithmetic;

  /// One is enough to leave the rule unproved. A few more let the solver seek a counterexample.
  static constexpr int most_failures = 4;

  void consider(const Rewritten& rewritten) {
    if (failures_ >= (gave_up_ ? 1 : most_failures)) return;
    // Folding rounds, and would hide the formula.
    const std::optional<Graph> unfolded = checker_.unfolded(rewritten.before);
    const bool was_folded = unfolded && unfolded->node_count() != rewritten.after.node_count();
    if ((was_folded && holds({rewritten.before, *unfolded, rewritten.inputs})) ||
        holds(rewritten)) {
      proof_.graphs.push_back(rewritten.before);
    } else if (failures_++ == 0) {
      obstacle_ =
          join_text(reason_, "\n--- before\n", rewritten.before, "--- after\n", rewritten.after);
    }
  }

  bool holds(const Rewritten& rewritten) {
    if (holds_over(Arithmetic::floats, rewritten)) return true;
    if (!holds_over(Arithmetic::reals, rewritten)) return false;
    proof_.over = Arithmetic::reals;
    return true;
  }

  bool holds_over(Arithmetic arithmetic, const Rewritten& rewritten) {
    const bool over_reals = arithmetic == Arithmetic::reals;
    reason_.clear();
    try {
      const Sampled before(rewritten.before, rewritten.inputs, over_reals);
      const Sampled after(rewritten.after, rewritten.inputs, over_reals);
      const std::uint64_t point = random_.bits();
      if (FieldRun::outputs(before, point) == FieldRun::outputs(after, point)) return true;
      // Floats are slow to solve, and cannot strengthen a proof that needs the reals elsewhere.
      if (!over_reals && proof_.over == Arithmetic::reals) return false;
      reason_ = "as exact formulas the sides differ, perhaps by a rounded constant, and ";
      const SmtQuery query(before, after);
      return solved(query, rewritten);
    } catch (const Error& error) {
      reason_ += error.what();
      return false;
    }
  }

  bool solved(const SmtQuery& query, const Rewritten& rewritten) {
    if (!*solver_) fail(ErrorKind::unsupported, "no solver is given");
    auto known = answers_.find(query.text());
    if (known == answers_.end()) {
      known = answers_.emplace(query.text(), (*solver_)(query.text())).first;
    }
    const std::string& answer = known->second;
    if (answer.starts_with("unsat")) return true;
    if (!answer.starts_with("sat")) {
      gave_up_ = true;
      fail(ErrorKind::unsupported, "the solver says ", answer.substr(0, answer.find('\n')));
    }
    // The solver's functions are freer than the real ones, so only the reference can refute.
    const std::vector<NamedTensor> inputs = query.inputs_in(answer);
    checker_.try_inputs({rewritten.before, rewritten.after, inputs}, random_);
    fail(ErrorKind::unsupported, "the solver's counterexample shows no more than rounding");
  }

  [[nodiscard]] std::string extent_of_proof() const {
    std::set<DType> dtypes;
    std::set<std::size_t> ranks;
    std::set<std::int64_t> extents;
    for (const Graph& graph : proof_.graphs) {
      for (const ValueId input : graph.inputs()) {
        dtypes.insert(graph.type(input).dtype);
        ranks.insert(graph.type(input).rank());
        for (const std::int64_t extent : concrete(graph.type(input).shape)) extents.insert(extent);
      }
    }
    return join_text(", with types ", dtypes, ", ranks ", ranks, " and extents ", extents);
  }

  RuleChecker checker_;
  std::string_view name_;
  const testing::Solver* solver_;
  Random random_;
  testing::RuleProof proof_;
  std::map<std::string, std::string> answers_;
  int failures_ = 0;
  bool gave_up_ = false;
  std::string reason_;
  std::string obstacle_ = "it applied to no graph";
};

}  // namespace fusile::detail::checking

namespace fusile::testing {

/// Checks the rule called `name` as `check_rule` does, and proves each rewrite that this makes: by
/// identity testing over a prime field, or for an elementwise one by `solver`, if there is one.
[[nodiscard]] inline RuleProof prove_rule(const pattern::PatternList<Graph>& patterns,
                                          std::string_view name, const Solver& solver = {},
                                          const RuleCheckOptions& options = {}) {
  return detail::checking::RuleProver(patterns, name, solver, options).run();
}

/// The same for a rule type, which may mention operators of the user's own.
template <pattern::PatternDefinition R>
[[nodiscard]] RuleProof prove_rule(const Solver& solver = {}, RuleCheckOptions options = {}) {
  const OpSet operators = detail::checking::operators_for<R>(options);
  options.operators = &operators;
  return prove_rule(pattern::PatternSet<R>{}, R::name, solver, options);
}

}  // namespace fusile::testing
