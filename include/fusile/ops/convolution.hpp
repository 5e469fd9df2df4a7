#pragma once

#include "fusile/ops/detail/window.hpp"

namespace fusile::detail::kit {

template <class Op>
struct Convolution : SumOfProducts<Op> {
  static constexpr std::array operands{operand("X"), operand("W"), operand("B").optional()};

  static void finish(const Call& call, const TensorView& partial) {
    write(call.output(), with_channel_bias(call, 2, partial));
  }
};

}  // namespace fusile::detail::kit

namespace fusile::op {

/// X is [batch, channels, spatial...] and W [filters, channels / group, kernel...].
struct Conv : kit::Convolution<Conv> {
  static constexpr std::string_view name = "Conv";
  static constexpr auto attributes = kit::window_attributes(attribute("group", 1));

  static void normalize(const Signature& node, Attributes& given) {
    kit::normalize_kernel(node, 1, given);
    kit::Window::normalize(given, node.shape(0));
  }

  static TensorTypes infer(const Signature& node) {
    kit::require_shape(node, 2, {node.shape(1)[0]});
    return {{kit::common_type(node, kit::Types::floats), kit::convolution_shape(node, 1)}};
  }

  static kit::MaybeMap index_map(const Signature& node, kit::Results /*results*/) {
    IndexMap map = kit::convolution_map(node, 1);
    if (node.has(2)) map.inputs[2] = {AxisAccess::same(1)};
    return map;
  }

  static kit::Reals sums(const Call& call) {
    return kit::convolve(call, read<double>(call.input(0)), 1, read<double>(call.input(1)));
  }
};

/// W is [channels, filters / group, kernel...]. Once extents are static, `output_shape` and
/// `auto_pad` have become `pads` and `output_padding`.
struct ConvTranspose : kit::Convolution<ConvTranspose> {
  static constexpr std::string_view name = "ConvTranspose";
  static constexpr OpProperties properties{.transposed_filters = true};
  static constexpr auto attributes = kit::window_attributes(
      attribute("group", 1), attribute("output_padding", AttributeKind::integers),
      attribute("output_shape", AttributeKind::integers));

  static void normalize(const Signature& node, Attributes& given) {
    kit::normalize_kernel(node, 1, given);
    const std::size_t rank = node.type(0).rank() - 2;
    kit::Window::complete(given, rank);
    if (!given.contains("output_padding")) given.set("output_padding", Extents(rank, 0));
    kit::require(given.integers("output_padding").size() == rank,
                 {"output_padding must have ", rank, " elements"});
    if (given.contains("output_shape")) {
      const Extents& asked = given.integers("output_shape");
      kit::require(asked.size() == rank || asked.size() == rank + 2,
                   {"output_shape must have ", rank, " elements"});
      given.set("output_shape", Extents(asked.end() - std::ssize(node.shape(0)) + 2, asked.end()));
    }
    if (kit::count_between(node.shape(0), 2).is_static()) derive_pads(node, given);
  }

  static TensorTypes infer(const Signature& node) {
    const kit::Window window(node.attributes);
    const std::int64_t groups = kit::positive_attribute(node.attributes, "group");
    kit::divide_exactly(kit::unify(node.shape(0)[1], node.shape(1)[0], "the channels of X and W"),
                        groups, "the channels");
    fusile::Shape shape{node.shape(0)[0], node.shape(1)[1] * groups};
    for (std::size_t axis = 0; axis < window.rank(); ++axis) {
      shape.push_back(asked_extent(node, axis)
                          .value_or(unpadded_extent(node, axis) - window.pads[axis] -
                                    window.pads[axis + window.rank()]));
    }
    kit::require_shape(node, 2, {shape[1]});
    return {{kit::common_type(node, kit::Types::floats), shape}};
  }

  static kit::MaybeMap index_map(const Signature& node, kit::Results /*results*/) {
    const kit::Window window(node.attributes);
    IndexMap map = kit::whole_operands(node);
    const std::int64_t groups = node.attributes.integer("group");
    const std::int64_t channels = node.shape(0)[1].value() / groups;
    const std::int64_t filters = std::max<std::int64_t>(node.shape(1)[1].value(), 1);
    map.inputs[0][0] = AxisAccess::same(0);
    map.inputs[0][1] = map.inputs[1][0] =
        groups == 1 ? AxisAccess::reduced(0)
                    : AxisAccess::window(1, channels, 0, channels, filters);
    if (groups == 1) map.inputs[1][1] = AxisAccess::same(1);
    for (std::size_t axis = 0; axis < window.rank(); ++axis) {
      const std::int64_t stride = window.strides[axis];
      const std::int64_t reach = window.reach(axis);
      map.inputs[0][axis + 2] = AxisAccess::window(axis + 2, 1, 0, ((reach - 1) / stride) + 1,
                                                   stride, window.pads[axis] - reach + stride);
    }
    if (node.has(2)) map.inputs[2] = {AxisAccess::same(1)};
    return map;
  }

  static kit::Reals sums(const Call& call) { return kit::convolve_transposed(call); }

 private:
  static Dim unpadded_extent(const Signature& node, std::size_t axis) {
    const kit::Window window(node.attributes);
    return ((node.shape(0)[axis + 2] - 1) * window.strides[axis]) + window.reach(axis) +
           node.attributes.integers("output_padding")[axis];
  }

  static std::optional<Dim> asked_extent(const Signature& node, std::size_t axis) {
    const Attributes& given = node.attributes;
    if (given.contains("output_shape")) return given.integers("output_shape")[axis];
    if (given.text("auto_pad") == "NOTSET") return std::nullopt;
    return node.shape(0)[axis + 2] * given.integers("strides")[axis];
  }

  static void derive_pads(const Signature& node, Attributes& given) {
    if (!asked_extent(node, 0)) return;
    Extents pads = given.integers("pads");
    Extents extra = given.integers("output_padding");
    for (std::size_t axis = 0; axis < extra.size(); ++axis) {
      const std::int64_t excess = (unpadded_extent(node, axis) - *asked_extent(node, axis)).value();
      const std::int64_t total = std::max<std::int64_t>(excess, 0);
      pads[axis] = given.text("auto_pad") == "SAME_UPPER" ? total / 2 : total - (total / 2);
      pads[axis + extra.size()] = total - pads[axis];
      extra[axis] = (Dim(extra[axis]) + total - excess).value();
    }
    given.set("pads", pads);
    given.set("output_padding", extra);
    given.set("auto_pad", "NOTSET");
    given.erase("output_shape");
  }
};

}  // namespace fusile::op

namespace fusile::detail::kit {
using ConvolutionOps = OpList<op::Conv, op::ConvTranspose>;
}  // namespace fusile::detail::kit
