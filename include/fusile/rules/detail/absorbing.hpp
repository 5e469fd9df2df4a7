#pragma once

#include "fusile/rules/detail/common.hpp"
#include "fusile/rules/detail/weights.hpp"

namespace fusile::rules::detail {

template <class X>
using FrozenBatchNorm =
    BatchNormalization<X, Const<>, Const<>, Const<>, Const<>, Attr<"epsilon">, Attr<"momentum">>;

template <class X>
using ScaledOrShifted = OneOf<Mul<X, Const<>>, Add<X, Const<>>, Div<X, Const<>>, Sub<X, Const<>>>;

/// A node of `O` whose second operand, and third if it has one, are constants.
template <class O>
using WithConstants = Op<O, Any<"x">, Const<"w", Floating>, Optional<Const<"b">>, AnyAttrs>;

/// The base of a rule that moves what the node `y` does to each channel into the constants of the
/// `layer` before it: layer(x, w, b) * scale + shift  ->  layer(x, w * scale, b * scale + shift)
template <FixedString Name>
struct Absorbing : Folding<Name> {
  using Weights =
      Computed<kit::scaled_weights, Any<"layer">, Any<"w">, Finding<&kit::ChannelAffine::scale>>;
  using Bias = Computed<kit::moved_bias, Any<"layer">, Any<"b">, Finding<>>;
  using replace = Like<"layer", Any<"x">, Weights, Bias>;

  static std::optional<kit::ChannelAffine> when(const auto& m) {
    return kit::absorbable(m.graph(), m["layer"_c], m["y"_c].node());
  }
};

}  // namespace fusile::rules::detail
