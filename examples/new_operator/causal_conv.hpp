#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "fusile/graph/builder.hpp"
#include "fusile/ops/convolution.hpp"

namespace acme {

/// Filters each channel of x[batch, channels, time] with its own w[channels, 1, taps], over the
/// present and the past alone. State-space models such as Mamba have one in each layer.
struct CausalConv {
  static constexpr std::string_view domain = "acme";
  static constexpr std::string_view name = "CausalConv";
  static constexpr std::array operands{fusile::operand("x"), fusile::operand("w")};
  static constexpr fusile::OpClass op_class = fusile::OpClass::pooling;  // It folds windows.

  /// The shape rule.
  static fusile::TensorTypes infer(const fusile::Signature& node) {
    const fusile::Shape& x = node.shape(0);
    const fusile::Shape& w = node.shape(1);
    if (x.size() != 3 || w.size() != 3 || w[0] != x[1] || w[1] != 1)
      throw fusile::Error(fusile::ErrorKind::bad_graph, "it takes x[n, c, t] and w[c, 1, taps]");
    if (!is_float(node.dtype(0)) || node.dtype(1) != node.dtype(0))
      throw fusile::Error(fusile::ErrorKind::bad_graph, "it takes floats of one type");
    return {node.type(0)};
  }

  /// Step t reads the `taps` steps that end at t. Halos and fusion follow from this.
  static std::optional<fusile::IndexMap> index_map(const fusile::Signature& node,
                                                   std::span<const fusile::TensorType> /*y*/) {
    using Axis = fusile::AxisAccess;
    const std::int64_t taps = fusile::to_extents(node.shape(1))[2];
    const Axis past = Axis::window(2, /*stride=*/1, /*offset=*/1 - taps, /*extent=*/taps);
    return fusile::IndexMap{.inputs = {{Axis::same(0), Axis::same(1), past},
                                       {Axis::same(1), Axis::whole(), Axis::whole()}}};
  }

  /// The reference arithmetic, for any tile of the result. Tiles know where they lie in the whole.
  static void evaluate(const fusile::Call& call) {
    const fusile::InputTile& x = call.input(0);
    const fusile::OutputTile& y = call.output();
    const std::vector<double> samples = fusile::read<double>(x);
    const std::vector<double> weights = fusile::read<double>(call.input(1));
    const std::int64_t taps = call.input(1).extents[2];
    std::vector<double> sums;
    for (std::int64_t row = 0; row < y.extents[0] * y.extents[1]; ++row) {
      const std::int64_t channel = row % y.extents[1];
      for (std::int64_t t = y.origin[2]; t < y.origin[2] + y.extents[2]; ++t) {
        double& sum = sums.emplace_back();
        for (std::int64_t age = 0; age < taps && age <= t; ++age) {
          sum += weights[(channel * taps) + taps - 1 - age] *
                 samples[(row * x.extents[2]) + t - age - x.origin[2]];
        }
      }
    }
    fusile::write(y, sums);
  }

  /// For a target or an ONNX file that lacks the operator.
  static void decompose(fusile::Expansion& b) {
    const fusile::Extents w = fusile::to_extents(b.type(b.operand(1)).shape);
    b.yield(b.add<fusile::op::Conv>({b.operand(0), b.operand(1)},
                                    {{"group", w[0]}, {"pads", fusile::Extents{w[2] - 1, 0}}}));
  }
};

}  // namespace acme
