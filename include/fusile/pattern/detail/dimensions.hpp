#pragma once

#include <cstddef>
#include <optional>

#include "fusile/pattern/detail/bindings.hpp"
#include "fusile/pattern/net_effect.hpp"

// Binding, comparing and computing dimensions.
namespace fusile::detail::matching {

/// Nothing while a name in the expression is unbound, and for a division that is not exact.
template <MatchableGraph G>
std::optional<Dim> evaluate_dim(const Bindings<G>& bindings, Index index) {
  const Term& term = bindings.terms[index];
  if (term.kind == Kind::dim_number) return Dim(term.low);
  if (term.kind == Kind::dim_name) {
    const Binding<G>* bound = bindings.find(term.slot);
    return bound == nullptr ? std::nullopt : std::optional(bindings.dims[bound->index]);
  }
  const auto left = evaluate_dim(bindings, first_child(index));
  const auto right = evaluate_dim(bindings, bindings.terms[index + 1].end);
  if (!left || !right) return std::nullopt;
  if (term.kind == Kind::dim_sum) return *left + *right;
  if (term.kind == Kind::dim_difference) return *left - *right;
  if (term.kind == Kind::dim_product) return *left * *right;
  return exact_quotient(*left, *right);
}

template <MatchableGraph G>
void bind_dim(Bindings<G>& bindings, Index slot, const Dim& dim) {
  bindings.bind({.slot = slot, .index = static_cast<std::uint32_t>(bindings.dims.size())});
  bindings.dims.push(dim);
}

enum class Verdict : std::uint8_t { no, yes, not_yet };

/// Checks each axis against the product of its group, and solves for a lone unknown factor.
template <MatchableGraph G>
Verdict solve_side(Bindings<G>& bindings, Index side, const Shape& shape) {
  const Term* terms = bindings.terms;
  if (count_terms(terms, first_child(side), terms[side].end) != shape.size()) return Verdict::no;
  Verdict verdict = Verdict::yes;
  Index group = first_child(side);
  for (const Dim& extent : shape) {
    Dim known = 1;
    SmallVector<Index, 8> unknown;
    for (Index name = first_child(group); name < terms[group].end; ++name) {
      if (const auto dim = evaluate_dim(bindings, name)) {
        known = known * *dim;
      } else {
        unknown.push_back(terms[name].slot);
      }
    }
    if (unknown.size() > 1) {
      verdict = Verdict::not_yet;
    } else if (unknown.empty()) {
      if (known != extent) return Verdict::no;
    } else if (const auto factor = exact_quotient(extent, known)) {
      bind_dim(bindings, unknown.front(), *factor);
    } else {
      return Verdict::no;
    }
    group = terms[group].end;
  }
  return verdict;
}

/// The walk that a `Rearranged` term describes. @pre its names are bound
template <MatchableGraph G>
Walk described_walk(const Bindings<G>& bindings, Index left, Index right) {
  const Term* terms = bindings.terms;
  Walk walk;
  for (Index name = right; name < terms[right].end; ++name) {
    if (terms[name].kind != Kind::dim_name) continue;
    Dim stride = 0;
    for (Index source = left; source < right; ++source) {
      if (terms[source].kind != Kind::dim_name) continue;
      stride = terms[source].slot == terms[name].slot ? Dim(1)
                                                      : stride * *evaluate_dim(bindings, source);
    }
    walk.append({*evaluate_dim(bindings, name), stride});
  }
  return walk;
}

/// Whether the chain from `from` to `to` does what the `Rearranged` term says. Binds its names.
template <MatchableGraph G>
Verdict has_effect(Bindings<G>& bindings, Index index, typename G::Value from,
                   typename G::Value to) {
  if constexpr (TypedGraph<G> && GraphWithAttributes<G>) {
    const G& graph = *bindings.graph;
    const Index left = bindings.terms[index + 1].end;
    if (left == bindings.terms[index].end) return Verdict::yes;
    const Index right = bindings.terms[left].end;
    for (;;) {
      const std::size_t known = bindings.dims.size();
      const Verdict before = solve_side(bindings, left, graph.type(from).shape);
      if (before == Verdict::no) return before;
      const Verdict after = solve_side(bindings, right, graph.type(to).shape);
      if (after == Verdict::no) return after;
      if (before == Verdict::yes && after == Verdict::yes) break;
      if (bindings.dims.size() == known) return Verdict::not_yet;
    }
    const bool same = walk_between(graph, from, to) == described_walk(bindings, left, right);
    return same ? Verdict::yes : Verdict::no;
  } else {
    return Verdict::no;
  }
}

}  // namespace fusile::detail::matching
