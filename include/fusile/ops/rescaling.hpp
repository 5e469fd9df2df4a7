#pragma once

#include <cmath>

#include "fusile/ops/normalization.hpp"

// Normalisations without learnt parameters.
namespace fusile::op {

/// Divides each row by its 1-norm or 2-norm. A row of zeros stays as it is.
struct LpNormalization : kit::RowWise<LpNormalization> {
  static constexpr std::string_view name = "LpNormalization";
  static constexpr std::array attributes{attribute("axis", -1), attribute("p", 2)};

  static TensorTypes infer(const Signature& node) {
    const std::int64_t p = node.attributes.integer("p");
    kit::require(p == 1 || p == 2, {"p must be 1 or 2, not ", p});
    return RowWise::infer(node);
  }

  static void transform(std::span<double> row, const Attributes& given) {
    const bool squares = given.integer("p") == 2;
    double sum = 0;
    for (const double x : row) sum += squares ? x * x : std::abs(x);
    for (double& x : row) x = sum == 0 ? 0 : x / (squares ? std::sqrt(sum) : sum);
  }
};

/// Local response normalisation, over `size` neighbouring channels.
struct LRN : kit::Builtin {
  static constexpr std::string_view name = "LRN";
  static constexpr std::array operands{operand("X")};
  static constexpr std::array attributes{attribute("alpha", 1e-4F), attribute("beta", 0.75),
                                         attribute("bias", 1.0),
                                         attribute("size", AttributeKind::integer)};
  static constexpr OpClass op_class = OpClass::normalization;

  static TensorTypes infer(const Signature& node) {
    kit::require_per_channel(node);
    kit::positive_attribute(node.attributes, "size");
    return {node.type(0)};
  }

  static kit::MaybeMap index_map(const Signature& node, kit::Results /*results*/) {
    const std::int64_t size = node.attributes.integer("size");
    IndexMap map = kit::per_channel_map(node, {});
    map.inputs[0][1] = AxisAccess::window(1, 1, -((size - 1) / 2), size);
    return map;
  }

  static double work(const Signature& node, kit::Results /*results*/) {
    const Dim neighbours = min(node.shape(0)[1], node.attributes.integer("size"));
    return kit::size_for_work(node.shape(0)) * kit::size_for_work({neighbours});
  }

  static void evaluate(const Call& call) {
    const std::int64_t size = call.attributes.integer("size");
    const double alpha = call.attributes.real("alpha") / static_cast<double>(size);
    const double beta = call.attributes.real("beta");
    const double bias = call.attributes.real("bias");
    const kit::Axes order = kit::axes_last(call.output().rank(), {1});
    const kit::Reals x = read<double>(kit::permuted(call.input(0), order));
    const std::int64_t width = call.input(0).extents[1];
    const std::int64_t first = call.output().origin[1] - call.input(0).origin[1];
    kit::Reals y;
    for (std::int64_t row = 0; row < std::ssize(x); row += width) {
      for (std::int64_t c = first; c < first + call.output().extents[1]; ++c) {
        double sum = 0;
        for (std::int64_t i = std::max<std::int64_t>(c - ((size - 1) / 2), 0);
             i < std::min(c + (size / 2) + 1, width); ++i) {
          sum += x[row + i] * x[row + i];
        }
        y.push_back(x[row + c] / std::pow(bias + (alpha * sum), beta));
      }
    }
    write(kit::permuted(call.output(), order), y);
  }
};

/// (x - mean) / (deviation + epsilon), over `axes`.
struct MeanVarianceNormalization : kit::OverListedAxes {
  static constexpr std::string_view name = "MeanVarianceNormalization";
  static constexpr std::array operands{operand("X")};
  static constexpr std::array attributes{attribute("axes", AttributeKind::integers),
                                         attribute("epsilon", 1e-9F)};
  static constexpr OpClass op_class = OpClass::normalization;

  static void normalize(const Signature& node, Attributes& given) {
    if (!given.contains("axes")) given.set("axes", {0, 2, 3});
    OverListedAxes::normalize(node, given);
  }

  static TensorTypes infer(const Signature& node) {
    return {{kit::common_type(node, kit::Types::floats), node.shape(0)}};
  }

  static kit::MaybeMap index_map(const Signature& node, kit::Results /*results*/) {
    return kit::per_channel_map(node, axes_of(node.attributes));
  }

  static void evaluate(const Call& call) {
    const kit::Axes axes = axes_of(call.attributes);
    const kit::Axes order = kit::axes_last(call.output().rank(), axes);
    const MutableTensorView result = kit::permuted(call.output(), order);
    kit::Reals y = read<double>(kit::permuted(call.input(0), order));
    kit::Moments moments(y, kit::count_between(result.extents, 0, order.size() - axes.size()));
    for (double& variance : moments.variances) {
      variance = std::pow(std::sqrt(variance) + call.attributes.real("epsilon"), 2);
    }
    moments.standardize(y, 0);
    write(result, y);
  }
};

}  // namespace fusile::op

namespace fusile::detail::kit {
using RescalingOps = OpList<op::LpNormalization, op::LRN, op::MeanVarianceNormalization>;
}  // namespace fusile::detail::kit
