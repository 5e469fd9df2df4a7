#pragma once

#include "fusile/ops/detail/checks.hpp"

namespace fusile::op {

/// The discrete Fourier transform along `axis`, of any length. The last axis holds a real part, and
/// perhaps an imaginary one. `onesided` keeps half of a real signal's spectrum, or inverts that.
struct DFT : kit::Builtin {
  static constexpr std::string_view name = "DFT";
  static constexpr std::array operands{operand("input"),
                                       operand("dft_length").optional().deciding_shape(),
                                       operand("axis").optional().deciding_shape()};
  static constexpr std::array attributes{attribute("inverse", 0), attribute("onesided", 0)};

  static TensorTypes infer(const Signature& node);
  static kit::MaybeMap index_map(const Signature& node, kit::Results results);
  static double work(const Signature& node, kit::Results results);
  static void evaluate(const Call& call);
};

}  // namespace fusile::op

namespace fusile::detail::kit {
using FourierOps = OpList<op::DFT>;
}  // namespace fusile::detail::kit
