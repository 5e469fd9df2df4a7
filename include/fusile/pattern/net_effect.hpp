#pragma once

#include <cstddef>
#include <optional>

#include "fusile/graph/concepts.hpp"

// What a chain of views, transposes and broadcasts does, however it is spelt.
namespace fusile::detail::matching {

enum class Rearrangement : std::uint8_t { none, view, transpose, broadcast };

/// Operators are recognised as ONNX defines them.
constexpr Rearrangement rearrangement_of(const OpSchema* schema) {
  if (schema == nullptr) return Rearrangement::none;
  if (schema->op_class == OpClass::view) return Rearrangement::view;
  if (!schema->key.domain.empty()) return Rearrangement::none;
  if (schema->key.name == "Transpose") return Rearrangement::transpose;
  return schema->key.name == "Expand" ? Rearrangement::broadcast : Rearrangement::none;
}

inline std::optional<Dim> exact_quotient(const Dim& dividend, const Dim& divisor) {
  if (divisor == 0) return std::nullopt;
  if (dividend == divisor) return 1;
  if (dividend.is_static() && !divisor.is_static() && dividend != 0) return std::nullopt;
  Dim quotient = fusile::floor_div(dividend, divisor);
  if (quotient * divisor == dividend) return quotient;
  if (divisor.is_static()) return std::nullopt;
  // A multiple of a sum, such as `past + new`, has that multiple of its first term.
  const std::vector<DimTerm> parts = DimAlgebra::terms(divisor);
  if (parts.size() < 2) return std::nullopt;
  for (DimTerm& term : DimAlgebra::terms(dividend)) {
    if (!DimAlgebra::divide(term, parts.front())) continue;
    quotient = DimAlgebra::sum({std::move(term)});
    if (quotient * divisor == dividend) return quotient;
  }
  return std::nullopt;
}

/// A loop nest, outermost first, that visits a source's elements in a result's row-major order.
/// Loops are merged wherever they can be, so equal walks have equal nests.
class Walk {
 public:
  struct Loop {
    Dim extent;
    Dim stride;
    friend bool operator==(const Loop&, const Loop&) = default;
  };

  void append(const Loop& loop) {
    if (loop.extent == 1) return;
    if (!loops_.empty() && loops_.back().stride == loop.extent * loop.stride) {
      loops_.back() = {loops_.back().extent * loop.extent, loop.stride};
    } else {
      loops_.push_back(loop);
    }
  }

  /// The part that axis `axis` of `shape` walks. Nothing if the axis cuts a loop unevenly.
  [[nodiscard]] std::optional<Walk> along(const Shape& shape, std::size_t axis) const {
    Walk rest = *this;
    for (std::size_t inner = shape.size() - 1; inner > axis; --inner) {
      if (!rest.take_inner(shape[inner])) return std::nullopt;
    }
    return rest.take_inner(shape[axis]);
  }

  [[nodiscard]] const SmallVector<Loop, 12>& loops() const { return loops_; }
  friend bool operator==(const Walk&, const Walk&) = default;

 private:
  std::optional<Walk> take_inner(Dim count) {
    Walk taken;
    while (count != 1) {
      if (loops_.empty()) return std::nullopt;
      Loop& last = loops_.back();
      if (const auto more = exact_quotient(count, last.extent)) {
        taken.loops_.insert(taken.loops_.begin(), last);
        loops_.pop_back();
        count = *more;
      } else if (const auto left = exact_quotient(last.extent, count)) {
        taken.loops_.insert(taken.loops_.begin(), {count, last.stride});
        last = {*left, last.stride * count};
        count = 1;
      } else {
        return std::nullopt;
      }
    }
    return taken;
  }

  SmallVector<Loop, 12> loops_;
};

/// `permutation` is null for a broadcast.
[[gnu::noinline]] inline std::optional<Walk> rearrange(const Walk& walk, const Shape& from,
                                                       const Shape& to,
                                                       const Extents* permutation) {
  Walk next;
  const std::size_t added = to.size() - from.size();
  for (std::size_t axis = 0; axis < to.size(); ++axis) {
    if (permutation == nullptr && (axis < added || from[axis - added] == 1)) {
      next.append({to[axis], 0});
      continue;
    }
    const auto source =
        permutation == nullptr ? axis - added : static_cast<std::size_t>((*permutation)[axis]);
    if (source >= from.size() || from[source] != to[axis]) return std::nullopt;
    const std::optional<Walk> part = walk.along(from, source);
    if (!part) return std::nullopt;
    for (const Walk::Loop& loop : part->loops()) next.append(loop);
  }
  return next;
}

template <class G>
  requires TypedGraph<G> && GraphWithAttributes<G>
std::optional<Walk> walk_between(const G& graph, typename G::Value from, typename G::Value to) {
  SmallVector<typename G::Node, 16> steps;
  for (; to != from; to = graph.operand(steps.back(), 0)) {
    const auto node = graph.producer(to);
    if (node == no<typename G::Node>() || to != graph.result(node, 0) ||
        rearrangement_of(schema_at(graph, node)) == Rearrangement::none) {
      return std::nullopt;
    }
    steps.push_back(node);
  }
  std::optional<Walk> walk(std::in_place);
  walk->append({element_count(graph.type(from).shape), 1});
  for (; walk && !steps.empty(); steps.pop_back()) {
    const Rearrangement step = rearrangement_of(schema_at(graph, steps.back()));
    if (step == Rearrangement::view) continue;
    const Shape& before = graph.type(graph.operand(steps.back(), 0)).shape;
    const Shape& after = graph.type(graph.result(steps.back(), 0)).shape;
    Extents permutation;
    if (step == Rearrangement::transpose) {
      const Attributes& attributes = graph.attributes(steps.back());
      for (auto axis = static_cast<std::int64_t>(before.size()); axis-- > 0;) {
        permutation.push_back(axis);
      }
      if (attributes.contains("perm")) permutation = attributes.integers("perm");
    }
    walk =
        rearrange(*walk, before, after, step == Rearrangement::transpose ? &permutation : nullptr);
  }
  return walk;
}

[[gnu::noinline]] inline std::optional<Extents> as_permutation(const Walk& walk, const Shape& from,
                                                               const Shape& to) {
  if (from.size() != to.size()) return std::nullopt;
  Walk dense;
  dense.append({element_count(from), 1});
  Extents permutation;
  Extents taken(from.size(), 0);
  for (std::size_t axis = 0; axis < to.size(); ++axis) {
    const std::optional<Walk> part = walk.along(to, axis);
    std::size_t source = 0;
    while (source < from.size() && (taken[source] != 0 || dense.along(from, source) != part)) {
      ++source;
    }
    if (!part || source == from.size()) return std::nullopt;
    taken[source] = 1;
    permutation.push_back(static_cast<std::int64_t>(source));
  }
  return permutation;
}

}  // namespace fusile::detail::matching

namespace fusile::pattern {

/// Whether a chain of views, transposes and broadcasts leads from `from` to `to`, and is known to
/// leave the elements in their row-major order: so that one reshape would do.
template <class G>
  requires TypedGraph<G> && GraphWithAttributes<G>
[[nodiscard]] bool is_net_reshape(const G& graph, typename G::Value from, typename G::Value to) {
  const auto walk = detail::matching::walk_between(graph, from, to);
  return walk && walk == detail::matching::walk_between(graph, from, from);
}

/// The one transpose that would do for such a chain, if there is one.
template <class G>
  requires TypedGraph<G> && GraphWithAttributes<G>
[[nodiscard]] std::optional<Extents> net_permutation(const G& graph, typename G::Value from,
                                                     typename G::Value to) {
  const auto walk = detail::matching::walk_between(graph, from, to);
  if (!walk) return std::nullopt;
  return detail::matching::as_permutation(*walk, graph.type(from).shape, graph.type(to).shape);
}

}  // namespace fusile::pattern
