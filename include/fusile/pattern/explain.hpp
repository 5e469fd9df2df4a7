#pragma once

#include <algorithm>
#include <cstddef>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include "fusile/graph/dump.hpp"
#include "fusile/pattern/detail/editor.hpp"
#include "fusile/pattern/detail/scope_search.hpp"
#include "fusile/pattern/print.hpp"

// Why a pattern does not match. This is a second instantiation of the search, so matching itself
// pays nothing for it.
namespace fusile::pattern {

template <MatchableGraph G>
struct Explanation {
  typename G::Node node;
  bool matched = false;
  /// How far the nearest miss got; 0 if not even the node's own operator is right.
  int progress = 0;
  /// One sentence; empty for a match.
  std::string reason;
};

}  // namespace fusile::pattern

namespace fusile::detail::matching {

/// Keeps the miss that got furthest, in words.
template <MatchableGraph G>
class Narrator {
 public:
  using Node = typename G::Node;
  using Value = typename G::Value;

  /// All the structure matched, and only the engine or the guard objects.
  static constexpr int complete = 1'000'000;

  Narrator(const G& graph, const Description& pattern, pattern::Explanation<G>& nearest)
      : graph_(&graph), pattern_(&pattern), nearest_(&nearest) {}

  void operator()(const Bindings<G>& bindings, int depth, const Miss<G>& miss) const {
    // Nodes count for more than the terms around them, and a wrong detail is nearer than a wrong
    // operator.
    int progress = (16 * static_cast<int>(bindings.members.size())) + (2 * depth) +
                   static_cast<int>(!is_node(pattern_->terms[miss.term].kind) ||
                                    miss.reason != Reason::mismatch);
    if (bindings.members.empty()) progress = 0;
    if (miss.reason >= Reason::second_reader) progress += complete;
    if (progress <= nearest_->progress && !nearest_->reason.empty()) return;
    nearest_->progress = progress;
    nearest_->reason = tell(bindings, miss);
  }

 private:
  [[nodiscard]] std::string label(Node node) const {
    return node == no<Node>() ? "the graph's output" : label_of(*graph_, node);
  }

  [[nodiscard]] std::string name(Value value) const {
    if (graph_->producer(value) != no<Node>()) return label(graph_->producer(value));
    std::string kind = "input";
    if constexpr (GraphWithConstants<G>) {
      if (graph_->constant(value) != nullptr) kind = "constant";
    }
    if constexpr (requires { graph_->name(value); }) {
      if (!graph_->name(value).empty()) return kind + ' ' + printable(graph_->name(value));
    }
    return (kind == "input" ? "an " : "a ") + kind;
  }

  /// A constant without a name is known by its elements and by the node that reads it.
  [[nodiscard]] std::string distinct_name(const Bindings<G>& bindings, Value value,
                                          Node reader) const {
    if (name(value) != "a constant") return name(value);
    graph_->for_each_reader(value, [&](Node other) {
      if (reader == no<Node>() && bindings.members.contains(other)) reader = other;
    });
    const std::string elements = actual(Kind::near, value);
    return join_text("the constant ", elements, elements.empty() ? "" : " ", "that ",
                     reader == no<Node>() ? "another node" : label(reader), " reads");
  }

  [[nodiscard]] std::string wanted(Index term) const {
    const Term& at = pattern_->terms[term];
    if (at.kind == Kind::op_class || at.kind == Kind::op) return std::string(at.head->word);
    return print(*syntax_at(pattern_->match, at.ordinal));
  }

  /// What the subject is, in the respect that the term asks about.
  [[nodiscard]] std::string actual(Kind asked, Value value) const {
    const Node node = graph_->producer(value);
    if (is_node(asked) && node != no<Node>() && schema_at(*graph_, node) != nullptr) {
      return std::string(schema_at(*graph_, node)->key.name);
    }
    if constexpr (GraphWithConstants<G>) {
      const Constant* constant = graph_->constant(value);
      if (asked >= Kind::near && constant != nullptr && constant->tensor() != nullptr) {
        return to_string(*constant->tensor());
      }
    }
    if constexpr (TypedGraph<G>) {
      if (asked >= Kind::rank && asked <= Kind::shaped) return to_string(graph_->type(value));
    }
    return {};
  }

  [[nodiscard]] std::string mismatch(Index index, const Subject<G>& subject) const {
    for (Index outer = index; outer-- > 0;) {
      const Term& term = pattern_->terms[outer];
      if (term.kind != Kind::attribute || term.end <= index) continue;
      return join_text(label(subject.reader), " has ",
                       subject.attribute == nullptr
                           ? join_text("no ", term.head->text)
                           : join_text(term.head->text, " = ", *subject.attribute),
                       ", where the pattern wants ", wanted(index));
    }
    if (subject.is_absent()) {
      return join_text(label(subject.reader), " lacks an operand for ", wanted(index));
    }
    const std::string what = actual(pattern_->terms[index].kind, subject.value);
    const std::string who =
        subject.reader == no<Node>()
            ? name(subject.value)
            : join_text(label(subject.reader), " reads ", name(subject.value), ", which");
    if (what.empty()) return join_text(who, " is not ", wanted(index));
    return join_text(who, " is ", what, ", not ", wanted(index));
  }

  [[nodiscard]] std::string tell(const Bindings<G>& bindings, const Miss<G>& miss) const {
    const Subject<G>& subject = miss.subject;
    const Term& term = pattern_->terms[miss.term];
    switch (miss.reason) {
      case Reason::mismatch: return mismatch(miss.term, subject);
      case Reason::other_result:
        return join_text("the pattern wants result ", subject.result, " of ", name(subject.value),
                         ", not another");
      case Reason::extra_operand:
        return label(subject.reader) + " has more operands than the pattern lists";
      case Reason::other_binding: {
        const Index slot = term.slot == nothing || term.kind == Kind::chain ? term.link : term.slot;
        const Binding<G>* bound = bindings.find(slot);
        if (!subject.is_value() || bound == nullptr) return mismatch(miss.term, subject);
        return join_text(term.head->text.empty() ? "Prev" : term.head->text, " would be both ",
                         distinct_name(bindings, bound->value, no<Node>()), " and ",
                         distinct_name(bindings, subject.value, subject.reader));
      }
      case Reason::not_linked:
        return join_text(label(subject.reader), " does not read ", name(subject.value));
      case Reason::unmentioned_attribute:
        return join_text(label(subject.reader), " has ", miss.attribute, " = ", *subject.attribute,
                         ", which the pattern does not account for");
      case Reason::too_few:
        return join_text("too few nodes at ",
                         subject.is_value() ? name(subject.value) : label(subject.reader),
                         " match ", wanted(miss.term));
      case Reason::other_effect:
        return join_text("the steps that lead to ", name(subject.value), " do not amount to ",
                         term.head->text);
      case Reason::other_dimension:
        return join_text("the dimensions do not satisfy ", term.head->text);
      case Reason::taken: return label(subject.reader) + " is in another scope";
      case Reason::second_reader:
        if (subject.reader == no<Node>()) return name(subject.value) + " is also a graph output";
        return join_text(name(subject.value), " has a second reader, ", label(subject.reader));
      case Reason::reads_itself:
        return name(subject.value) + " would be both inside the match and an input to it";
      case Reason::cycle: return "fusing would make a cycle through " + label(subject.reader);
      case Reason::guard: break;
    }
    return "the nodes match, but the pattern's guard refuses them";
  }

  const G* graph_;
  const Description* pattern_;
  pattern::Explanation<G>* nearest_;
};

template <MatchableGraph G>
class Explainer {
 public:
  using Node = typename G::Node;

  Explainer(const G& graph, const Entry<G>& entry)
      : graph_(&graph),
        entry_(&entry),
        order_(graph, graph.sorted_nodes()),
        search_(graph, order_, Narrator<G>(graph, *entry.pattern, nearest_)) {}

  pattern::Explanation<G> explain(Node node) {
    nearest_ = {node};
    const pattern::PatternKind kind = entry_->pattern->program->kind;
    if (kind == pattern::PatternKind::rule) {
      nearest_.matched = search_.match_rule(*entry_, node, [&] { return would_apply(); });
    } else if (kind == pattern::PatternKind::scope) {
      nearest_.matched =
          search_.match_scope(*entry_, node, [](Node) { return true; }, [] { return true; });
    } else {
      nearest_.matched = search_.admits(*entry_, node);
    }
    if (nearest_.matched) return {node, true, std::numeric_limits<int>::max(), {}};
    if (nearest_.reason.empty()) nearest_.reason = label_of(*graph_, node) + " does not match";
    return nearest_;
  }

 private:
  /// The built-in graph can be copied, so there the replacement is tried out too.
  bool would_apply() {
    if constexpr (std::is_same_v<G, Graph>) {
      if (!scratch_) scratch_ = *graph_;
      Bindings<G> match = search_.bindings();
      match.graph = &*scratch_;
      std::vector<Node> unused;
      const Outcome outcome = Editor<G>(*scratch_, order_, unused).rehearse(*entry_, match);
      if (outcome == Outcome::applied) return true;
      nearest_.progress = 2 * Narrator<G>::complete;
      nearest_.reason = outcome == Outcome::declined
                            ? "the nodes match, but the rule declines to replace them"
                            : "the replacement would change the result's type or shape";
      return false;
    }
    return true;
  }

  const G* graph_;
  const Entry<G>* entry_;
  pattern::Explanation<G> nearest_;
  Order<G> order_;
  ScopeSearch<G, Narrator<G>> search_;
  std::optional<Graph> scratch_;
};

}  // namespace fusile::detail::matching

namespace fusile::pattern {

/// Whether the pattern called `name` matches at `node`, and else its nearest miss there. For a
/// stride, whether the node could be part of a run. Throws if there is no such pattern.
template <MatchableGraph G>
[[nodiscard]] Explanation<G> explain(const G& graph, const detail::matching::ListFor<G>& patterns,
                                     std::string_view name, typename G::Node node) {
  using Access = detail::matching::ListAccess;
  return detail::matching::Explainer<G>(graph,
                                        Access::entry(patterns, Access::place_of(patterns, name)))
      .explain(node);
}

template <PatternDefinition P, MatchableGraph G>
[[nodiscard]] Explanation<G> explain(const G& graph, typename G::Node node) {
  return explain(graph, PatternSet<P>{}, P::name, node);
}

/// The nodes at which the pattern begins to match but fails, nearest first, at most `limit`.
template <MatchableGraph G>
[[nodiscard]] std::vector<Explanation<G>> nearest_misses(
    const G& graph, const detail::matching::ListFor<G>& patterns, std::string_view name,
    std::size_t limit = std::numeric_limits<std::size_t>::max()) {
  using Access = detail::matching::ListAccess;
  detail::matching::Explainer<G> explainer(
      graph, Access::entry(patterns, Access::place_of(patterns, name)));
  std::vector<Explanation<G>> misses;
  for (const typename G::Node node : graph.sorted_nodes()) {
    Explanation<G> found = explainer.explain(node);
    if (found.matched || found.progress == 0) continue;
    const auto place = std::partition_point(misses.begin(), misses.end(), [&](const auto& miss) {
      return miss.progress >= found.progress;
    });
    misses.insert(place, std::move(found));
    if (misses.size() > limit) misses.pop_back();
  }
  return misses;
}

#ifdef FUSILE_PRECOMPILED_ENGINE
extern template Explanation<Graph> explain<Graph>(const Graph&, const PatternList<Graph>&,
                                                  std::string_view, NodeId);
extern template std::vector<Explanation<Graph>> nearest_misses<Graph>(const Graph&,
                                                                      const PatternList<Graph>&,
                                                                      std::string_view,
                                                                      std::size_t);
#endif

}  // namespace fusile::pattern
