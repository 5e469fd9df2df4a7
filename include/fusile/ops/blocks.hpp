#pragma once

#include "fusile/ops/detail/checks.hpp"
#include "fusile/ops/detail/views.hpp"

// Operators that trade channels for square blocks of pixels.
namespace fusile::detail::kit {

struct BlockShuffle : Builtin {
  static constexpr std::array operands{operand("input")};
  static constexpr std::array attributes{attribute("blocksize", AttributeKind::integer),
                                         attribute("mode", "DCR")};
  static constexpr OpClass op_class = OpClass::movement;

  static std::int64_t checked_block(const Signature& node) {
    require_rank(node, 0, 4, 4);
    choice(node.attributes, "mode", {"DCR", "CRD"});
    return positive_attribute(node.attributes, "blocksize");
  }

  // Both sides as [batch, channel, row, row in block, column, column in block].

  template <class View>
  static View deep_side(const View& view, const Attributes& given) {
    const std::int64_t block = given.integer("blocksize");
    const Extents& e = view.extents;
    const Extents& s = view.strides;
    const std::int64_t channels = e[1] / (block * block);
    const bool depth_first = given.text("mode") == "DCR";
    const std::int64_t pixel = depth_first ? s[1] * channels : s[1];
    return {view.data,
            view.dtype,
            {e[0], channels, e[2], block, e[3], block},
            {s[0], depth_first ? s[1] : s[1] * block * block, s[2], pixel * block, s[3], pixel}};
  }

  template <class View>
  static View wide_side(const View& view, const Attributes& given) {
    const std::int64_t block = given.integer("blocksize");
    const Extents& e = view.extents;
    const Extents& s = view.strides;
    return {view.data,
            view.dtype,
            {e[0], e[1], e[2] / block, block, e[3] / block, block},
            {s[0], s[1], s[2] * block, s[2], s[3] * block, s[3]}};
  }
};

}  // namespace fusile::detail::kit

namespace fusile::op {

struct DepthToSpace : kit::BlockShuffle {
  static constexpr std::string_view name = "DepthToSpace";

  static TensorTypes infer(const Signature& node) {
    const std::int64_t block = checked_block(node);
    const fusile::Shape& x = node.shape(0);
    const Dim channels =
        kit::divide_exactly(x[1], detail::checked_mul(block, block), "the channels");
    return {{node.dtype(0), {x[0], channels, x[2] * block, x[3] * block}}};
  }

  static kit::MaybeMap index_map(const Signature& node, kit::Results /*results*/) {
    const std::int64_t block = node.attributes.integer("blocksize");
    return IndexMap{
        {{AxisAccess::same(0), AxisAccess::whole(), AxisAccess::window(2, 1, 0, 1, block),
          AxisAccess::window(3, 1, 0, 1, block)}},
        {},
        {1}};
  }

  static void evaluate(const Call& call) {
    const InputTile& x = call.input(0);
    const OutputTile& y = call.output();
    const std::int64_t block = call.attributes.integer("blocksize");
    // A tile may begin or end within a block.
    Tensor blocks = Tensor::uninitialized(
        y.dtype, {y.extents[0], y.extents[1], x.extents[2] * block, x.extents[3] * block});
    copy(deep_side<TensorView>(x, call.attributes),
         wide_side(blocks.mutable_view(), call.attributes));
    TensorView part = blocks.view();
    for (const std::size_t axis : {2, 3})
      part = kit::sliced(part, axis, y.origin[axis] - (x.origin[axis] * block), y.extents[axis]);
    copy(part, y);
  }
};

struct SpaceToDepth : kit::BlockShuffle {
  static constexpr std::string_view name = "SpaceToDepth";

  static TensorTypes infer(const Signature& node) {
    const std::int64_t block = checked_block(node);
    const fusile::Shape& x = node.shape(0);
    return {{node.dtype(0),
             {x[0], x[1] * detail::checked_mul(block, block),
              kit::divide_exactly(x[2], block, "the height"),
              kit::divide_exactly(x[3], block, "the width")}}};
  }

  static kit::MaybeMap index_map(const Signature& node, kit::Results /*results*/) {
    const std::int64_t block = node.attributes.integer("blocksize");
    return IndexMap{
        {{AxisAccess::same(0), AxisAccess::whole(), AxisAccess::window(2, block, 0, block),
          AxisAccess::window(3, block, 0, block)}},
        {},
        {1}};
  }

  static void evaluate(const Call& call) {
    copy(wide_side<TensorView>(call.input(0), call.attributes),
         deep_side<MutableTensorView>(call.output(), call.attributes));
  }
};

}  // namespace fusile::op

namespace fusile::detail::kit {
using BlockOps = OpList<op::DepthToSpace, op::SpaceToDepth>;
}  // namespace fusile::detail::kit
