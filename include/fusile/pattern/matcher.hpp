#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

#include "fusile/pattern/pattern_set.hpp"

namespace fusile::pattern {

/// Finds the rules of `Set` in one graph, without changing it. The constructor allocates all that
/// matching needs. The graph may be edited meanwhile, unless a rule has several outputs.
template <SetOfPatterns Set, MatchableGraph G>
class Matcher {
 public:
  using Node = typename G::Node;

  explicit Matcher(const G& graph) : graph_(&graph), search_(graph, order_) {
    answers_.update(graph);
    for (const auto& entry : entries) {
      if (!entry.pattern->program->several_outputs) continue;
      order_ = detail::matching::Order<G>(graph, graph.sorted_nodes());
      break;
    }
  }
  Matcher(const Matcher&) = delete;
  Matcher& operator=(const Matcher&) = delete;
  ~Matcher() = default;

  /// The first rule that matches with `node` as its root, by its place in the order of priority.
  [[nodiscard, gnu::always_inline]] std::optional<std::size_t> first(Node node) {
    answers_.update(*graph_);
    const Index best =
        detail::matching::descend<Compiled>(*graph_, answers_.table(), node, Best{this, node}).rule;
    return best == detail::matching::nothing ? std::nullopt : std::optional<std::size_t>(best);
  }

  [[nodiscard]] static constexpr std::size_t size() { return entries.size(); }
  [[nodiscard]] static constexpr std::string_view name(std::size_t rule) {
    return entries[rule].pattern->name;
  }

  /// Calls `visit(match)` for each way in which the rule `P` matches at `node`, until that returns
  /// true; and says whether it did.
  template <PatternDefinition P, std::predicate<const Match<P, G>&> Visit>
  bool for_each_match(Node node, const Visit& visit) {
    static constexpr std::size_t rule = place_of(P::name);
    static_assert(rule < size() && P::kind == PatternKind::rule,
                  "fusile: the matcher's set has no such rule");
    return search_.run(entries[rule], detail::matching::GeneratedMatcher<P, G>::run, node,
                       [&]() -> bool { return visit(Match<P, G>(search_.bindings())); });
  }

 private:
  using Compiled = detail::matching::CompiledSet<Set>;
  using Index = detail::matching::Index;
  static constexpr const auto& entries = Compiled::template for_matching<G>;

  struct Best {
    Matcher* matcher;
    Node node;
    Index rule = detail::matching::nothing;
    /// Its matcher has tried all its variants, of which the tree may let several through.
    Index failed = detail::matching::nothing;

    [[nodiscard, gnu::always_inline]] bool wants(Index other) const { return other < rule; }
    [[gnu::always_inline]] void found(Index other, Index /*leaf*/, bool exact) {
      if (other == failed) return;
      (exact || matcher->confirm(other, node) ? rule : failed) = other;
    }
  };

  static constexpr std::size_t place_of(std::string_view name) {
    std::size_t rule = 0;
    while (rule < size() && entries[rule].pattern->name != name) ++rule;
    return rule;
  }

  [[gnu::always_inline]] bool confirm(Index rule, Node node) {
    static constexpr auto accept = [] { return true; };
    return search_.run(entries[rule], entries[rule].match, node, accept);
  }

  const G* graph_;
  detail::matching::Answers answers_{Compiled::operators};
  detail::matching::Order<G> order_;
  detail::matching::SearchState<G> search_;
};

}  // namespace fusile::pattern
