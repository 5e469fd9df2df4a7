#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "fusile/graph/concepts.hpp"
#include "fusile/pattern/detail/tree.hpp"

// A decision tree as code: one small function for each branch, which the compiler inlines.
namespace fusile::detail::matching {

/// Translates a graph's operator ids into one tree's answers, with 0 for any other operator.
class Answers {
 public:
  explicit Answers(std::span<const std::uint64_t> operators) : operators_(operators) {}

  /// Takes in any operators that the graph has gained.
  template <MatchableGraph G>
  void update(const G& graph) {
    if (graph.operators().size() != count_) [[unlikely]]
      learn(graph);
  }

  [[nodiscard]] const Index* table() const { return table_.data(); }

 private:
  template <MatchableGraph G>
  [[gnu::noinline]] void learn(const G& graph) {
    for (; count_ < graph.operators().size(); ++count_) {
      const OpSchema* schema = graph.operators()[count_];
      const std::uint64_t sought = schema == nullptr ? 0 : fingerprint(schema->key);
      std::size_t answer = operators_.size();
      while (answer > 0 && operators_[answer - 1] != sought) --answer;
      table_.push_back(static_cast<Index>(answer));
    }
  }

  std::span<const std::uint64_t> operators_;
  std::vector<Index> table_;
  std::size_t count_ = 0;
};

/// One descent. `Sink` is asked `wants(rule)` and told `found(rule, leaf, exact)`, in no fixed
/// order.
template <MatchableGraph G, class Sink>
struct Descent {
  using Node = typename G::Node;
  using Value = typename G::Value;

  const G& graph;
  const Index* answers;
  Sink sink;
  std::array<Node, Variant::most_questions> nodes;

  [[nodiscard, gnu::always_inline]] Value value_at(Place place) const {
    return place.required ? graph.operand(nodes[place.node], place.operand)
                          : operand_at(graph, nodes[place.node], place.operand);
  }

  [[nodiscard, gnu::always_inline]] Index answer(Node node) const {
    return answers[static_cast<std::size_t>(graph.op_id(node))];
  }

  [[gnu::always_inline]] Index ask(Place place, bool sole_reader, Index depth) {
    if (depth == 1) return answer(nodes[0]);
    const Value value = value_at(place);
    if (!place.required && value == no<Value>()) return 0;
    const Node node = nodes[depth - 1] = graph.producer(value);
    if (node == no<Node>() || (sole_reader && !has_one_use(graph, value))) return 0;
    return answer(node);
  }

  [[nodiscard, gnu::always_inline]] bool holds(Check check, Place place, Place other) const {
    if (check == Check::last) return graph.operand_count(nodes[place.node]) <= place.operand + 1U;
    if (check == Check::root_class) {
      const OpSchema* schema = schema_at(graph, nodes[0]);
      return schema != nullptr && schema->op_class == static_cast<OpClass>(other.operand);
    }
    const Value value = value_at(place);
    if (check == Check::equal) return value == value_at(other);
    if (!place.required && value == no<Value>()) {
      return check == Check::absent || check == Check::constant_or_absent;
    }
    if constexpr (GraphWithConstants<G>) {
      if (check == Check::constant || check == Check::constant_or_absent)
        return is_constant(graph, value);
    }
    return check == Check::present;
  }

  /// Goes on from `branch` by reading the tree's tables.
  [[gnu::noinline]] void read_on(const Branch* branches, const Leaf* leaves, const Branch& branch) {
    for (Index at = branch.first_leaf; at != 0 && sink.wants(leaves[at].rule);
         at = leaves[at].next) {
      const Variant& variant = *leaves[at].variant;
      const Condition* test = variant.conditions.data();
      const Condition* end = test + variant.condition_count;
      while (test != end && holds(test->check, test->place, test->other)) ++test;
      if (test == end) sink.found(leaves[at].rule, at, variant.exact);
    }
    for (Index at = branch.first_question; at != 0; at = branches[at].next_question) {
      const Branch& question = branches[at];
      if (!sink.wants(question.best)) continue;
      const Index given = ask(question.place, question.sole_reader, question.depth);
      Index way = given == 0 ? 0 : at;
      while (way != 0 && branches[way].answer != given) way = branches[way].next_answer;
      if (way != 0) read_on(branches, leaves, branches[way]);
    }
  }
};

/// A tree with more leaves is code only for its first two levels, where most nodes drop out. The
/// rest would double the time that it takes to compile.
inline constexpr Index most_leaves_as_code = 48;

// Each function takes the set as one short tag type: instantiating on the whole list is far slower.

template <class Set, Index At, std::size_t Done = 0>
[[gnu::always_inline]] inline bool passes(const auto& descent) {
  constexpr const Variant& variant = *Set::tree.leaves[At].variant;
  if constexpr (Done == variant.condition_count) {
    return true;
  } else {
    constexpr Condition test = variant.conditions[Done];
    return descent.holds(test.check, test.place, test.other) && passes<Set, At, Done + 1>(descent);
  }
}

template <class Set, Index At>
[[gnu::always_inline]] inline void try_leaves(auto& descent) {
  constexpr Leaf leaf = Set::tree.leaves[At];
  if (descent.sink.wants(leaf.rule) && passes<Set, At>(descent)) {
    descent.sink.found(leaf.rule, At, leaf.variant->exact);
  }
  if constexpr (leaf.next != 0) try_leaves<Set, leaf.next>(descent);
}

template <class Set, Index At>
[[gnu::always_inline]] inline void ask_questions(auto& descent);

template <class Set, Index At>
[[gnu::always_inline]] inline void take_answer(auto& descent, Index answer) {
  constexpr Branch branch = Set::tree.branches[At];
  if (answer == branch.answer) {
    if constexpr (branch.depth > 1 && Set::tree.leaf_count > most_leaves_as_code) {
      descent.read_on(Set::tree.branches.data(), Set::tree.leaves.data(), Set::tree.branches[At]);
    } else {
      if constexpr (branch.first_leaf != 0) try_leaves<Set, branch.first_leaf>(descent);
      if constexpr (branch.first_question != 0) ask_questions<Set, branch.first_question>(descent);
    }
  } else if constexpr (branch.next_answer != 0) {
    take_answer<Set, branch.next_answer>(descent, answer);
  }
}

template <class Set, Index At>
[[gnu::always_inline]] inline void ask_questions(auto& descent) {
  constexpr Branch branch = Set::tree.branches[At];
  if (descent.sink.wants(branch.best)) {
    take_answer<Set, At>(descent, descent.ask(branch.place, branch.sole_reader, branch.depth));
  }
  if constexpr (branch.next_question != 0) ask_questions<Set, branch.next_question>(descent);
}

/// Tells `sink` of each rule in `Set` that may match at `node`, and returns it.
template <class Set, MatchableGraph G, class Sink>
[[gnu::always_inline]] inline Sink descend(const G& graph, const Index* answers,
                                           typename G::Node node, Sink sink) {
  Descent<G, Sink> descent{graph, answers, sink, {node}};
  constexpr Branch root = Set::tree.branches[0];
  if constexpr (root.first_question != 0) ask_questions<Set, root.first_question>(descent);
  if constexpr (root.first_leaf != 0) try_leaves<Set, root.first_leaf>(descent);
  return descent.sink;
}

}  // namespace fusile::detail::matching
