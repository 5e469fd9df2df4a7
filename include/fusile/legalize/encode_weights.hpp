#pragma once

#include "fusile/ops/encoded_conv.hpp"
#include "fusile/ops/quantized.hpp"
#include "fusile/pattern/pattern_set.hpp"

namespace fusile {
namespace detail::lowering {

/// `product` as an `encoded_conv`, or no value if it has no such form, or the chip would not run
/// it. Throws if decoding does not give back what was encoded.
ValueId encoded(NodeBuilder& b, NodeId product, const OpInfo& encoded_conv,
                const kit::Codec& codec);

}  // namespace detail::lowering

/// Makes an `op::EncodedConv<E>` of each quantised convolution or matrix product of constant
/// weights. A matrix product becomes a convolution of one pixel.
template <WeightEncoding E>
struct EncodeWeights : pattern::LegalRule<"encode_weights"> {
  /// After the built-in rules, which know only the plain operators.
  static constexpr int priority = -30;
  using match = pattern::OneOf<pattern::Op<op::QLinearConv, pattern::AnyAttrs>,
                               pattern::Op<op::QLinearGemm, pattern::AnyAttrs>,
                               pattern::Op<op::QLinearMatMul>>;

  static ValueId rewrite(const auto& m, NodeBuilder& b) {
    return detail::lowering::encoded(b, m.root(), op_info<op::EncodedConv<E>>(),
                                     detail::kit::codec_of<E>);
  }
};

}  // namespace fusile
