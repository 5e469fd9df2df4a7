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
  static bool when(const auto& m) { return kit::have_one_type(m["x"_c], m["y"_c]); }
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
  static bool when(const auto& m) { return kit::have_one_type(m["x"_c], m["y"_c]); }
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
  using match = Concat<Shared<Split<Any<"x">, Rest<>, AnyAttrs>>, Rest<>, Attr<"axis">>;
  using replace = Any<"x">;
  static bool when(const auto& m) { return kit::rejoins_split(m.graph(), m.root()); }
};

struct MergeViews : Tidying<"merge_views"> {
  using match = As<"y", Viewed<Shared<Viewed<Any<"x">>>>>;
  using replace = Reshaped<Any<"x">, ShapeLike<"y">>;
  static bool when(const auto& m) { return kit::can_state(m["y"_c].shape()); }
};

struct MergeTransposes : Tidying<"merge_transposes"> {
  using match = As<"y", Permuted<Shared<As<"inner", Permuted<Any<"x">>>>>>;
  using replace = Transposed<Any<"x">, Computed<kit::composed, OrderOf<"inner">, OrderOf<"y">>>;
};

/// A Transpose that moves only axes of extent 1, or none.
struct TransposeAsView : Tidying<"transpose_as_view"> {
  using match = As<"y", Permuted<Any<"x">>>;
  using replace = Reshaped<Any<"x">, ShapeLike<"y">>;
  static bool when(const auto& m) {
    return kit::keeps_element_order(m["x"_c].shape(), kit::order_of(m["y"_c])) &&
           kit::can_state(m["y"_c].shape());
  }
};

/// A view that only merges axes moves past the Transpose after it, where that brings two views or
/// two Transposes together.
struct TransposeBeforeView : Tidying<"transpose_before_view"> {
  template <class X>
  using Turned = As<"turned", Permuted<Shared<As<"view", Viewed<X>>>>>;
  using match = As<"y", OneOf<Viewed<Turned<Any<"x">>>, Turned<As<"x", Permuted<Any<>>>>>>;
  using replace = Reshaped<Transposed<Any<"x">, Finding<>>, ShapeLike<"y">>;

  static std::optional<Extents> when(const auto& m) {
    if (!kit::can_state(m["y"_c].shape())) return std::nullopt;
    return kit::order_before_view(m["x"_c].shape(), m["view"_c].shape(),
                                  kit::order_of(m["turned"_c]));
  }
};

/// A Tile that repeats only axes of extent 1, which an Expand does without copying.
struct TileAsExpand : Tidying<"tile_as_expand"> {
  using match = As<"y", Tile<Any<"x">, Any<>>>;
  using replace = Computed<kit::expanded, Any<"x">, ShapeLike<"y">>;
  static bool when(const auto& m) {
    return kit::only_broadcasts(m["x"_c].shape(), m["y"_c].shape()) &&
           kit::can_state(m["y"_c].shape());
  }
};

/// A Gather of one fixed position, such as `qkv[0]`, is a Slice and so needs no copy.
struct GatherAsSlice : Tidying<"gather_as_slice"> {
  struct Position {
    std::int64_t axis;
    std::int64_t index;
  };
  using match = As<"y", Gather<Any<"x">, Number<"index">, Attr<"axis">>>;
  using Piece =
      Computed<kit::sliced_at, Any<"x">, Finding<&Position::axis>, Finding<&Position::index>>;
  using replace = Reshaped<Piece, ShapeLike<"y">>;

  static std::optional<Position> when(const auto& m) {
    const Position at{m["y"_c].attributes().integer("axis"),
                      kit::integer_values(m.graph(), m["index"_c]).front()};
    const Dim& extent = m["x"_c].shape()[at.axis];
    return kit::provided(extent.is_static() && at.index >= -extent.value() &&
                             at.index < extent.value() && kit::can_state(m["y"_c].shape()),
                         at);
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
