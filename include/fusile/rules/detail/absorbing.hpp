#pragma once

#include "fusile/rules/detail/common.hpp"
#include "fusile/rules/detail/weights.hpp"

namespace fusile::rules::detail {

template <class X>
using FrozenBatchNorm =
    BatchNormalization<X, Const<>, Const<>, Const<>, Const<>, Attr<"epsilon">, Attr<"momentum">>;

template <class X>
using ScaledOrShifted = OneOf<Mul<X, Const<>>, Add<X, Const<>>, Div<X, Const<>>, Sub<X, Const<>>>;

/// The base of a rule that moves what the node `y` does to each channel into the constants of the
/// `layer` before it.
template <FixedString Name>
struct Absorbing : Folding<Name> {
  static std::optional<kit::ChannelAffine> affine(const auto& m) {
    return kit::absorbable(m.graph(), m["layer"_c], m["y"_c].node());
  }
  static bool when(const auto& m) { return affine(m).has_value(); }
  static ValueId rewrite(const auto& m, NodeBuilder& b) {
    return kit::absorb(b, m["layer"_c], *affine(m));
  }
};

/// A node of `O` whose second operand, and third if it has one, are constants.
template <class O>
using WithConstants = Op<O, Any<>, Const<"", Floating>, Optional<Const<>>, AnyAttrs>;

}  // namespace fusile::rules::detail
