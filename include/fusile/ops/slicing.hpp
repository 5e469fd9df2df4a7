#pragma once

#include <algorithm>

#include "fusile/ops/detail/checks.hpp"
#include "fusile/ops/detail/views.hpp"

// Operators that cut a box out of a tensor, or put one around it.
namespace fusile::detail::kit {

/// What a slice takes along one axis.
struct Cut {
  Dim start;
  std::int64_t step = 1;
  Dim count;
};

/// A slice's bound as a position in [least, most], counted from the end if it is negative.
inline Dim clamp_bound(const Dim& bound, const Dim& extent, const Dim& least, const Dim& most) {
  // Exporters spell "to the end" with the limits of int32 or int64.
  if (bound.is_static() && !extent.is_static()) {
    if (bound.value() >= INT32_MAX) return most;
    if (bound.value() <= -INT32_MAX) return min(least, most);
  }
  if (is_never_negative(bound)) return min(bound, most);
  Dim from_end = min(max(bound + extent, least), most);
  if (bound.is_static() || is_never_negative(-1 - bound)) return from_end;
  // As in x[-n:], which starts at 0 if n is 0.
  return most == extent && is_never_negative(bound * -1) ? from_end * min(bound * -1, 1)
                                                         : Dim::unknown();
}

inline Cut cut_between(const Dim& start, const Dim& end, std::int64_t step, const Dim& extent) {
  require(step != 0, {"a slice's step cannot be 0"});
  step = std::clamp(step, -INT64_MAX / 2, INT64_MAX / 2);
  const Dim most = step > 0 ? extent : extent - 1;
  const Dim first = clamp_bound(start, extent, 0, most);
  const Dim last = clamp_bound(end, extent, step > 0 ? 0 : -1, most);
  const Dim count = ceil_div(max(step > 0 ? last - first : first - last, 0), Dim(std::abs(step)));
  return {first, count == 0 || count == 1 ? 1 : step, count};
}

}  // namespace fusile::detail::kit

namespace fusile::op {

struct Slice : kit::Builtin {
  static constexpr std::string_view name = "Slice";
  static constexpr OpProperties properties{.aliasing = Aliasing::picks};
  static constexpr std::array operands{
      operand("data"), operand("starts").deciding_shape(), operand("ends").deciding_shape(),
      operand("axes").optional().deciding_shape(), operand("steps").optional().deciding_shape()};
  static constexpr OpClass op_class = OpClass::movement;

  /// One for each axis of the data; unknown where the operands leave it open.
  static std::vector<kit::Cut> cuts(const Signature& node) {
    const fusile::Shape& shape = node.shape(0);
    const fusile::Shape starts = kit::listed_shape(node, 1);
    const fusile::Shape ends = kit::listed_shape(node, 2);
    for (const std::size_t list : {2, 3, 4}) {
      kit::require(!node.has(list) || kit::list_length(node, list) == starts.size(),
                   {"starts, ends, axes and steps must be equally long"});
    }
    const auto axes = kit::listed_axes(node, 3, starts.size());
    const auto steps = kit::known_integers(node, 4);
    std::vector<kit::Cut> all(shape.size(), {Dim::unknown(), 1, Dim::unknown()});
    if (!axes || !steps) return all;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) all[axis] = {0, 1, shape[axis]};
    for (std::size_t i = 0; i < starts.size(); ++i) {
      const std::size_t axis = (*axes)[i];
      all[axis] = kit::cut_between(starts[i], ends[i], node.has(4) ? (*steps)[i] : 1, shape[axis]);
    }
    return all;
  }

  static TensorTypes infer(const Signature& node) {
    fusile::Shape shape;
    for (const kit::Cut& cut : cuts(node)) shape.push_back(cut.count);
    return {{node.dtype(0), shape}};
  }

  static kit::MaybeMap index_map(const Signature& node, kit::Results /*results*/) {
    IndexMap map = kit::whole_operands(node);
    map.inputs[0].clear();
    for (const kit::Cut& cut : cuts(node)) {
      map.inputs[0].push_back(
          AxisAccess::window(map.inputs[0].size(), cut.step, cut.start.value(), 1));
    }
    return map;
  }

  static void evaluate(const Call& call) {
    const InputTile& x = call.input(0);
    const OutputTile& y = call.output();
    if (y.size() == 0) return;
    const std::vector<kit::Cut> all = cuts(kit::CallFacts(call).signature());
    TensorView taken{x.data, x.dtype, y.extents, x.strides};
    for (std::size_t axis = 0; axis < all.size(); ++axis) {
      const std::int64_t first = all[axis].start.value() + (y.origin[axis] * all[axis].step);
      taken.data += (first - x.origin[axis]) * x.strides[axis] * size_of(x.dtype);
      taken.strides[axis] *= all[axis].step;
    }
    copy(taken, y);
  }

  static std::optional<Dims> fold_dims(const Signature& node) {
    const std::optional<Dims> dims = node.dims(0);
    if (!dims || node.type(0).rank() != 1) return std::nullopt;
    const kit::Cut cut = cuts(node)[0];
    if (!cut.start.is_static()) return std::nullopt;
    Dims taken(cut.count.value());
    for (std::int64_t i = 0; i < std::ssize(taken); ++i) {
      taken[i] = (*dims)[cut.start.value() + (i * cut.step)];
    }
    return taken;
  }
};

/// Negative pads crop, before the others pad.
struct Pad : kit::Builtin {
  static constexpr std::string_view name = "Pad";
  static constexpr std::array operands{operand("data"), operand("pads").deciding_shape(),
                                       operand("constant_value").optional(),
                                       operand("axes").optional().deciding_shape()};
  static constexpr std::array attributes{attribute("mode", "constant")};
  static constexpr OpClass op_class = OpClass::movement;

  /// The pads before every axis of the data, then those after; unknown where they are left open.
  static fusile::Shape pads(const Signature& node) {
    const std::size_t rank = node.type(0).rank();
    const std::size_t count = node.has(3) ? kit::list_length(node, 3) : rank;
    const fusile::Shape listed = kit::listed_shape(node, 1);
    kit::require(listed.size() == 2 * count, {"pads must have ", 2 * count, " elements"});
    const auto axes = kit::listed_axes(node, 3, count);
    if (!axes) return kit::unknown_shape(2 * rank);
    fusile::Shape all(2 * rank, 0);
    for (std::size_t i = 0; i < count; ++i) {
      all[(*axes)[i]] = listed[i];
      all[(*axes)[i] + rank] = listed[i + count];
    }
    return all;
  }

  static TensorTypes infer(const Signature& node) {
    kit::require_type(node, 2, node.dtype(0));
    kit::require_one_element(node, 2);
    const bool constant = mode_of(node.attributes) == Mode::constant;
    const fusile::Shape all = pads(node);
    fusile::Shape shape = node.shape(0);
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      const Dim& after = all[axis + shape.size()];
      const Dim kept = shape[axis] + min(all[axis], 0) + min(after, 0);
      shape[axis] = shape[axis] + all[axis] + after;
      for (const Dim& pad : {all[axis], after}) {
        // Or evaluation's sums of them could overflow, even where they cancel.
        constexpr std::int64_t most = INT64_MAX / 4;
        kit::require(!pad.is_static() || (pad.value() >= -most && pad.value() <= most),
                     {"a pad cannot be ", pad});
      }
      kit::require(constant || !kept.is_static() || kept.value() > 0 || shape[axis] == 0,
                   {"axis ", axis, " has no elements to pad with"});
    }
    return {{node.dtype(0), shape}};
  }

  static kit::MaybeMap index_map(const Signature& node, kit::Results results) {
    const Extents all = to_extents(pads(node));
    const std::size_t rank = results[0].rank();
    IndexMap map = kit::whole_operands(node);
    for (std::size_t axis = 0; axis < rank; ++axis) {
      if (mode_of(node.attributes) == Mode::constant || (all[axis] <= 0 && all[axis + rank] <= 0)) {
        map.inputs[0][axis] = AxisAccess::window(axis, 1, -all[axis], 1);
      }
    }
    return map;
  }

  static void evaluate(const Call& call) {
    const InputTile& x = call.input(0);
    const Extents all = to_extents(pads(kit::CallFacts(call).signature()));
    const Mode mode = mode_of(call.attributes);
    if (call.has(2)) {
      kit::fill(call.output(), call.input(2));
    } else {
      kit::fill(call.output(), 0);
    }
    kit::copy_picked(x, call.output(), [&](std::size_t axis, std::int64_t at) {
      return picked(mode, at, x.whole[axis], all[axis], all[axis + x.rank()]);
    });
  }

  enum class Mode : std::uint8_t { constant, reflect, edge, wrap };

  static Mode mode_of(const Attributes& given) {
    return static_cast<Mode>(kit::choice(given, "mode", {"constant", "reflect", "edge", "wrap"}));
  }

  /// Which position of a padded axis stands at `at` in the result; -1 for the constant.
  static std::int64_t picked(Mode mode, std::int64_t at, std::int64_t extent, std::int64_t before,
                             std::int64_t after) {
    const std::int64_t first = std::max<std::int64_t>(-before, 0);
    const std::int64_t count = extent - first + std::min<std::int64_t>(after, 0);
    const std::int64_t from = source(mode, at - before - first, count);
    return from < 0 ? -1 : first + from;
  }

 private:
  /// Which of `count` elements stands at position `at`; negative for the constant.
  static std::int64_t source(Mode mode, std::int64_t at, std::int64_t count) {
    if (at >= 0 && at < count) return at;
    if (mode == Mode::constant) return -1;
    if (mode == Mode::edge || count == 1) return std::clamp<std::int64_t>(at, 0, count - 1);
    const std::int64_t period = mode == Mode::wrap ? count : 2 * (count - 1);
    const std::int64_t phase = ((at % period) + period) % period;
    return phase < count ? phase : period - phase;
  }
};

}  // namespace fusile::op

namespace fusile::detail::kit {
using SlicingOps = OpList<op::Slice, op::Pad>;
}  // namespace fusile::detail::kit
