#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <utility>

#include "fusile/pattern/detail/bindings.hpp"
#include "fusile/pattern/detail/compile.hpp"
#include "fusile/pattern/detail/numbers.hpp"

namespace fusile::pattern {

/// The type of `"name"_c`.
template <FixedString Name>
struct CaptureName {};

/// A captured value, which knows its graph. It converts to the graph's own handle.
template <MatchableGraph G>
class Captured {
 public:
  using Node = typename G::Node;
  using Value = typename G::Value;

  Captured(const G& graph, Value value) : graph_(&graph), value_(value) {}

  operator Value() const { return value_; }
  [[nodiscard]] Value value() const { return value_; }
  [[nodiscard]] const G& graph() const { return *graph_; }
  /// The node that makes it, if any.
  [[nodiscard]] Node node() const { return graph_->producer(value_); }
  /// @pre a node makes it
  [[nodiscard]] const Attributes& attributes() const { return graph_->attributes(node()); }

  [[nodiscard]] const TensorType& type() const { return graph_->type(value_); }
  [[nodiscard]] const Shape& shape() const { return type().shape; }
  [[nodiscard]] std::size_t rank() const { return type().rank(); }
  [[nodiscard]] DType dtype() const { return type().dtype; }

  /// Null unless it is a constant.
  [[nodiscard]] const Constant* constant() const { return graph_->constant(value_); }
  /// Its value, if it is a constant of one element.
  [[nodiscard]] std::optional<double> scalar() const {
    if (constant() == nullptr || constant()->size() != 1) return std::nullopt;
    return detail::matching::Numbers(*constant()).real(0);
  }

  friend bool operator==(const Captured&, const Captured&) = default;

 private:
  const G* graph_;
  Value value_;
};

}  // namespace fusile::pattern

namespace fusile::detail::matching {

template <CaptureKind Kind, MatchableGraph G>
auto read_binding(const Bindings<G>& bindings, const Binding<G>& binding) {
  if constexpr (Kind == CaptureKind::value) {
    return pattern::Captured<G>(*bindings.graph, binding.value);
  } else if constexpr (Kind == CaptureKind::attribute) {
    return binding.attribute;
  } else {
    return bindings.dims[binding.index];
  }
}

template <CaptureKind Kind, bool Optional, bool Range, MatchableGraph G>
auto read_capture(const Bindings<G>& bindings, Index slot) {
  const auto read = [&](const Binding<G>* binding) {
    if constexpr (Optional) {
      return binding == nullptr ? std::nullopt
                                : std::optional(read_binding<Kind>(bindings, *binding));
    } else {
      return read_binding<Kind>(bindings, *binding);
    }
  };
  if constexpr (Range) {
    SmallVector<decltype(read(nullptr)), 32> range;
    bindings.for_each(slot, [&](const Binding<G>* binding) { range.push_back(read(binding)); });
    return range;
  } else {
    const Binding<G>& binding = bindings.slots[slot];
    return read(Optional && binding.slot == nothing ? nullptr : &binding);
  }
}

template <class P>
constexpr Index find_capture(std::string_view name) {
  for (Index slot = 0; slot < program_of<P>.capture_count; ++slot) {
    const Capture& capture = program_of<P>.captures[slot];
    if (!capture.hidden() && capture.name() == name) return slot;
  }
  return nothing;
}

template <class P, FixedString Name>
constexpr auto require_capture() {
  constexpr Index slot = find_capture<P>(Name.view());
  static_assert(slot != nothing,
                "fusile: the pattern reads a capture that its match never binds; check the name");
  return slot;
}

}  // namespace fusile::detail::matching

namespace fusile::pattern {

/// One match of the pattern `P`: what `when` and `rewrite` are given. It is valid during that call.
template <PatternDefinition P, MatchableGraph G>
class Match {
 public:
  using Node = typename G::Node;
  using Value = typename G::Value;

  explicit Match(const detail::matching::Bindings<G>& bindings) : bindings_(&bindings) {}

  /// A `Captured`, a `const Attribute*` or a `Dim`; a `std::optional` of that if the match may
  /// leave it unbound; and a `SmallVector` of either if it is bound in each round of a repetition.
  template <FixedString Name>
  [[nodiscard]] auto operator[](CaptureName<Name> /*name*/) const {
    constexpr detail::matching::Index slot = detail::matching::require_capture<P, Name>();
    if constexpr (slot != detail::matching::nothing) return read<slot>();
  }

  /// For `rewrite`: what the guard returned in a `std::optional`.
  [[nodiscard]] const auto& finding() const {
    constexpr bool found = requires { P::when(*this).has_value(); };
    static_assert(found, "fusile: only a guard that returns a std::optional has a finding");
    if constexpr (found) {
      return *static_cast<const typename decltype(P::when(*this))::value_type*>(bindings_->finding);
    } else {
      return *this;
    }
  }

  [[nodiscard]] const G& graph() const { return *bindings_->graph; }
  /// The node at which the match was sought.
  [[nodiscard]] Node root() const { return bindings_->root; }
  /// Those that a rule would replace; or, producers first, those of a scope or a stride.
  [[nodiscard]] std::span<const Node> nodes() const {
    return {bindings_->members.begin(), bindings_->members.end()};
  }
  /// What a rule's replacement must supply: the roots, then the side outputs as they are written.
  [[nodiscard]] std::span<const Value> outputs() const {
    return {bindings_->outputs.begin(), bindings_->outputs.end()};
  }
  [[nodiscard]] bool is_read_outside(Value value) const {
    bool outside = false;
    graph().for_each_reader(
        value, [&](Node reader) { outside = outside || !bindings_->members.contains(reader); });
    return outside;
  }

 private:
  template <detail::matching::Index Slot>
  [[nodiscard]] auto read() const {
    constexpr const auto& capture = detail::matching::program_of<P>.captures[Slot];
    return detail::matching::read_capture < capture.kind, capture.optional,
           capture.repetition != detail::matching::nothing > (*bindings_, Slot);
  }

  const detail::matching::Bindings<G>* bindings_;
};

}  // namespace fusile::pattern

namespace fusile::inline literals {

template <FixedString Name>
constexpr pattern::CaptureName<Name> operator""_c() {
  return {};
}

}  // namespace fusile::inline literals
