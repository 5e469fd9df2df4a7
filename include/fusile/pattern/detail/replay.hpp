#pragma once

#include <cstddef>
#include <cstdint>

#include "fusile/pattern/detail/entry.hpp"
#include "fusile/pattern/detail/outline.hpp"

namespace fusile::detail::matching {

/// Reads off the captures of a match that the tree has already proved, with no search.
template <MatchableGraph G>
class Replay {
 public:
  using Node = typename G::Node;
  using Value = typename G::Value;

  explicit Replay(const G& graph) { match_.graph = &graph; }

  /// Each bit of `swaps` turns round the operands of one symmetric node.
  /// @pre `variant` is exact, and passed its tests at `root`
  const Bindings<G>& run(const Description& pattern, const Variant& variant, Node root,
                         std::uint32_t swaps) {
    variant_ = &variant;
    swaps_ = swaps;
    symmetric_ = 0;
    match_.begin(pattern, root);
    match_.outputs.clear();
    match_.outputs.push(match_.graph->result(root, 0));
    follow(0, match_.outputs[0]);
    return match_;
  }

  /// How many values of `swaps` the last run's variant has.
  [[nodiscard]] std::uint32_t ways() const { return 1U << symmetric_; }

 private:
  [[nodiscard]] Index way_at(Index term) const {
    for (const Variant::Turn& turn : variant_->turns) {
      if (turn.term == term) return turn.way;
    }
    return 0;
  }

  [[gnu::always_inline]] void follow(Index index, Value value) {
    const Term& term = match_.terms[index];
    if (value == no<Value>()) return;
    if (term.slot != nothing) match_.slots[term.slot].set(term.slot, value, nullptr);
    if (term.kind == Kind::op || term.end > index + 2 ||
        (term.end == index + 2 && match_.terms[index + 1].kind != Kind::constant)) {
      descend(index, value);
    }
  }

  void descend(Index index, Value value) {
    const Term* terms = match_.terms;
    const Term& term = terms[index];
    Index child = first_child(index);
    if (term.kind == Kind::maybe) return follow(way_at(index) == 0 ? child : term.target, value);
    if (term.kind == Kind::one_of) {
      for (Index way = way_at(index); way > 0; --way) child = terms[child].end;
      return follow(child, value);
    }
    if (term.kind != Kind::op) {
      for (; child < term.end; child = terms[child].end) follow(child, value);
      return;
    }
    const Node node = match_.graph->producer(value);
    if (!term.shared) match_.members.push(node);
    const std::uint32_t swapped = term.symmetric ? (swaps_ >> symmetric_++) & 1U : way_at(index);
    for (std::uint32_t at = 0; child < term.attributes; child = terms[child].end, ++at) {
      if (terms[child].kind == Kind::rest) {
        return match_.bind({.slot = terms[child].slot, .index = at, .node = node});
      }
      follow(child, operand_at(*match_.graph, node, at < 2 ? at ^ swapped : at));
    }
  }

  Bindings<G> match_;
  const Variant* variant_ = nullptr;
  std::uint32_t swaps_ = 0;
  std::uint32_t symmetric_ = 0;
};

}  // namespace fusile::detail::matching
