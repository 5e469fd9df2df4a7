#pragma once

#include "fusile/ops/detail/checks.hpp"

// As in selection.hpp, the data decides these operators' extents.
namespace fusile::op {

/// For each image and class, keeps the best boxes that overlap no better one by more than
/// `iou_threshold`. Each row of the result is an image, a class and a box. Ties go to the first
/// box.
struct NonMaxSuppression : kit::Builtin {
  static constexpr std::string_view name = "NonMaxSuppression";
  static constexpr std::array operands{
      operand("boxes").deciding_shape(), operand("scores").deciding_shape(),
      operand("max_output_boxes_per_class").optional().deciding_shape(),
      operand("iou_threshold").optional().deciding_shape(),
      operand("score_threshold").optional().deciding_shape()};
  static constexpr std::array attributes{attribute("center_point_box", 0)};

  static TensorTypes infer(const Signature& node);
  static void evaluate(const Call& call);
};

/// The distinct elements, or slices along `axis`. The other results are where each first occurs,
/// which of them each element is, and how often each occurs. NaNs are equal, and sort last.
struct Unique : kit::Builtin {
  static constexpr std::string_view name = "Unique";
  static constexpr std::array operands{operand("X").deciding_shape()};
  static constexpr std::array attributes{attribute("axis", AttributeKind::integer),
                                         attribute("sorted", 1)};
  static constexpr std::size_t max_results = 4;

  static void normalize(const Signature& node, Attributes& given) {
    if (given.contains("axis")) kit::AlongAxis::normalize(node, given);
  }
  static TensorTypes infer(const Signature& node);
  static void evaluate(const Call& call);
};

}  // namespace fusile::op

namespace fusile::detail::kit {
using DetectionOps = OpList<op::NonMaxSuppression, op::Unique>;
}  // namespace fusile::detail::kit
