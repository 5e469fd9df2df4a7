#pragma once

#include "fusile/rules/detail/common.hpp"
#include "fusile/rules/detail/view_algebra.hpp"

// Nodes that do nothing, and chains of views that one or two nodes can stand for.
namespace fusile::rules::detail {

/// A node that hands on its operand: Identity, and views, casts and copies that change nothing.
struct DropIdentity : Tidying<"identity"> {
  using X = Any<"x">;
  using match = As<"y", OneOf<Viewed<X>, Cast<X, AnyAttrs>, Expand<X, Any<>>, Tile<X, Any<>>,
                              Concat<X, AnyAttrs>, Pad<X, Const<"", Is<0>>, Rest<>, AnyAttrs>,
                              Slice<X, Any<>, Any<>, Optional<Any<>>, Optional<Const<"", Is<1>>>>>>;
  using replace = X;
  static bool when(const auto& m) { return m["x"_c].type() == m["y"_c].type(); }
};

struct DropDropout : Tidying<"dropout"> {
  using match = Dropout<Any<"x">, Optional<Any<>>, Optional<Const<"", Is<0>>>, Attr<"seed">>;
  using replace = Any<"x">;
};

/// x * 1, x / 1. Adding zero is left alone, because it turns -0 into +0.
struct DropUnitFactor : Tidying<"unit_factor"> {
  using One = Const<"", Is<1>>;
  using match = As<"y", OneOf<Mul<Any<"x">, One>, Div<Any<"x">, One>>>;
  using replace = Any<"x">;
  static bool when(const auto& m) { return m["x"_c].type() == m["y"_c].type(); }
};

/// A cast to a type that loses nothing, and back.
struct CastRoundTrip : Tidying<"cast_round_trip"> {
  using match = As<"y", Cast<Shared<As<"wide", Cast<Any<"x">, AnyAttrs>>>, AnyAttrs>>;
  using replace = Any<"x">;
  static bool when(const auto& m) {
    return m["x"_c].dtype() == m["y"_c].dtype() &&
           kit::holds_exactly(m["wide"_c].dtype(), m["x"_c].dtype());
  }
};

/// All the pieces of a Split, joined in their order.
struct SplitConcat : Tidying<"split_concat"> {
  using match = As<"y", Concat<Any<"first">, Rest<>, Attr<"axis">>>;
  static bool when(const auto& m) { return kit::rejoins_split(m.graph(), m["y"_c].node()); }
  static ValueId rewrite(const auto& m, NodeBuilder& /*b*/) {
    return m.graph().operand(m["first"_c].node(), 0);
  }
};

struct MergeViews : Tidying<"merge_views"> {
  using match = As<"y", Viewed<Shared<Viewed<Any<"x">>>>>;
  static bool when(const auto& m) { return kit::can_state(m["y"_c].shape()); }
  static ValueId rewrite(const auto& m, NodeBuilder& b) {
    return kit::reshaped(b, m["x"_c], m["y"_c].shape());
  }
};

struct MergeTransposes : Tidying<"merge_transposes"> {
  using match = As<"y", Permuted<Shared<As<"inner", Permuted<Any<"x">>>>>>;
  static ValueId rewrite(const auto& m, NodeBuilder& b) {
    return kit::transposed(b, m["x"_c],
                           kit::composed(kit::order_of(m["inner"_c]), kit::order_of(m["y"_c])));
  }
};

/// A Transpose that moves only axes of extent 1, or none.
struct TransposeAsView : Tidying<"transpose_as_view"> {
  using match = As<"y", Permuted<Any<"x">>>;
  static bool when(const auto& m) {
    return kit::keeps_element_order(m["x"_c].shape(), kit::order_of(m["y"_c])) &&
           kit::can_state(m["y"_c].shape());
  }
  static ValueId rewrite(const auto& m, NodeBuilder& b) {
    return kit::reshaped(b, m["x"_c], m["y"_c].shape());
  }
};

/// A view that only merges axes moves past the Transpose after it, where that brings two views or
/// two Transposes together.
struct TransposeBeforeView : Tidying<"transpose_before_view"> {
  template <class X>
  using Turned = As<"turned", Permuted<Shared<As<"view", Viewed<X>>>>>;
  using match = As<"y", OneOf<Viewed<Turned<Any<"x">>>, Turned<As<"x", Permuted<Any<>>>>>>;

  static std::optional<Extents> order(const auto& m) {
    return kit::order_before_view(m["x"_c].shape(), m["view"_c].shape(),
                                  kit::order_of(m["turned"_c]));
  }
  static bool when(const auto& m) { return order(m) && kit::can_state(m["y"_c].shape()); }
  static ValueId rewrite(const auto& m, NodeBuilder& b) {
    return kit::reshaped(b, kit::transposed(b, m["x"_c], *order(m)), m["y"_c].shape());
  }
};

/// A Tile that repeats only axes of extent 1, which an Expand does without copying.
struct TileAsExpand : Tidying<"tile_as_expand"> {
  using match = As<"y", Tile<Any<"x">, Any<>>>;
  static bool when(const auto& m) {
    return kit::only_broadcasts(m["x"_c].shape(), m["y"_c].shape()) &&
           kit::can_state(m["y"_c].shape());
  }
  static ValueId rewrite(const auto& m, NodeBuilder& b) {
    return kit::expanded(b, m["x"_c], m["y"_c].shape());
  }
};

/// A Gather of one fixed position, such as `qkv[0]`, is a Slice and so needs no copy.
struct GatherAsSlice : Tidying<"gather_as_slice"> {
  using match = As<"y", Gather<Any<"x">, Number<"index">, Attr<"axis">>>;

  static std::int64_t axis(const auto& m) { return m["y"_c].attributes().integer("axis"); }
  static std::int64_t index(const auto& m) {
    return kit::integer_values(m.graph(), m["index"_c]).front();
  }
  static bool when(const auto& m) {
    const Dim& extent = m["x"_c].shape()[axis(m)];
    return extent.is_static() && index(m) >= -extent.value() && index(m) < extent.value() &&
           kit::can_state(m["y"_c].shape());
  }
  static ValueId rewrite(const auto& m, NodeBuilder& b) {
    const ValueId slice = kit::sliced_at(b, m["x"_c], axis(m), index(m));
    return kit::reshaped(b, slice, m["y"_c].shape());
  }
};

}  // namespace fusile::rules::detail

namespace fusile::rules {

using detail::DropIdentity, detail::DropDropout, detail::DropUnitFactor, detail::CastRoundTrip,
    detail::SplitConcat, detail::MergeViews, detail::MergeTransposes, detail::TransposeAsView,
    detail::TransposeBeforeView, detail::TileAsExpand, detail::GatherAsSlice;

struct SimplificationRules
    : pattern::PatternSet<DropIdentity, DropDropout, DropUnitFactor, CastRoundTrip, SplitConcat,
                          MergeViews, MergeTransposes, TransposeAsView, TransposeBeforeView,
                          TileAsExpand, GatherAsSlice> {};

}  // namespace fusile::rules
