#pragma once

#include <optional>

#include "fusile/graph/graph.hpp"

// When casts, views and permutations amount to something simpler.
namespace fusile::detail::rule_kit {

/// Whether every value of type `narrow` survives a cast to `wide`.
[[nodiscard]] bool holds_exactly(DType wide, DType narrow);
/// Whether a Concat's operands are all the results of the Split that makes the first, along its
/// axis and in order.
[[nodiscard]] bool rejoins_split(const Graph& graph, NodeId concat);
/// Whether each extent of `from` is that of `to`, or 1. @pre they have one rank
[[nodiscard]] bool only_broadcasts(const Shape& from, const Shape& to);

/// The permutation that does `first` and then `second`.
Extents composed(const Extents& first, const Extents& second);
[[nodiscard]] bool keeps_element_order(const Shape& shape, const Extents& order);
/// The permutation of `source` that moves the elements as `order` moves those of its view `view`.
/// There is none if `order` takes apart what is one axis of `source`.
std::optional<Extents> order_before_view(const Shape& source, const Shape& view,
                                         const Extents& order);

}  // namespace fusile::detail::rule_kit
