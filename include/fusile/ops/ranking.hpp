#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "fusile/ops/detail/folding.hpp"

// Operators that order the elements along one axis, or run through them in order.
namespace fusile::detail::kit {

/// For each row along `axis`, the positions of its first `count` elements in rank order. NaN counts
/// as the largest number, or with `nan_wins` as the best either way. Ties go to the earlier
/// position, or with `later_wins` to the later one.
struct Ranking {
  bool largest = true;
  bool later_wins = false;
  bool nan_wins = false;

  [[nodiscard]] Integers best(const TensorView& x, std::size_t axis, std::int64_t count) const {
    Integers positions;
    Integers row(x.extents[axis]);
    const std::vector<std::uint64_t> all = keys(permuted(x, axes_last(x.rank(), {axis})));
    for (std::size_t start = 0; start < all.size(); start += row.size()) {
      std::iota(row.begin(), row.end(), 0);
      std::partial_sort(row.begin(), row.begin() + count, row.end(), [&](auto a, auto b) {
        if (all[start + a] != all[start + b]) return all[start + a] < all[start + b];
        return later_wins ? a > b : a < b;
      });
      positions.insert(positions.end(), row.begin(), row.begin() + count);
    }
    return positions;
  }

 private:
  /// Unsigned numbers that are the smaller, the better the elements rank.
  [[nodiscard]] std::vector<std::uint64_t> keys(const TensorView& x) const {
    constexpr std::uint64_t sign = std::uint64_t{1} << 63U;
    std::vector<std::uint64_t> found;
    if (is_float(x.dtype)) {
      for (const double value : read<double>(x)) {
        const auto bits = std::bit_cast<std::uint64_t>(value + 0.0);  // Makes -0 equal to 0.
        const std::uint64_t nan = nan_wins && !largest ? 0 : UINT64_MAX;
        found.push_back(std::isnan(value) ? nan : bits >= sign ? ~bits : bits | sign);
      }
    } else {
      found = read<std::uint64_t>(x);
    }
    const std::uint64_t flip = (is_signed_integer(x.dtype) ? sign : 0) ^ (largest ? UINT64_MAX : 0);
    for (std::uint64_t& key : found) key ^= flip;
    return found;
  }
};

template <bool Largest>
struct ArgExtreme : AlongAxis {
  static constexpr std::array operands{operand("data")};
  static constexpr std::array attributes{attribute("axis", 0), attribute("keepdims", 1),
                                         attribute("select_last_index", 0)};
  static constexpr OpClass op_class = OpClass::reduction;

  static TensorTypes infer(const Signature& node) {
    const std::size_t axis = axis_of(node.attributes);
    require_type(node, 0, Types::numbers);
    require(node.shape(0)[axis] != 0, {"axis ", axis, " is empty"});
    return {{DType::int64,
             reduced_shape(node.shape(0), {axis}, node.attributes.integer("keepdims") != 0)}};
  }

  static MaybeMap index_map(const Signature& node, Results /*results*/) {
    const std::size_t axis = axis_of(node.attributes);
    IndexMap map = reduction_map(node, {axis}, node.attributes.integer("keepdims") != 0);
    map.inputs[0][axis] = AxisAccess::whole();
    return map;
  }

  static void evaluate(const Call& call) {
    const Ranking ranking{Largest, call.attributes.integer("select_last_index") != 0, true};
    write(call.output(), ranking.best(call.input(0), axis_of(call.attributes), 1));
  }
};

/// Running sums or products along the axis that operand 1 names.
template <bool Multiplies>
struct Cumulative : Builtin {
  static constexpr std::array operands{operand("x"), operand("axis")};
  static constexpr std::array attributes{attribute("exclusive", 0), attribute("reverse", 0)};

  static TensorTypes infer(const Signature& node) {
    require_type(node, 0, Types::numbers);
    require_type(node, 1, Types::indices);
    require_one_element(node, 1);
    listed_axes(node, 1, 1);
    return {node.type(0)};
  }

  static MaybeMap index_map(const Signature& node, Results results) {
    const std::optional<Axes> axes = listed_axes(node, 1, 1);
    if (!axes) return std::nullopt;
    IndexMap map = whole_operands(node);
    map.inputs[0] = same_axes(results[0].rank());
    map.undivided_axes = {static_cast<int>(axes->front())};
    return map;
  }

  static void evaluate(const Call& call) {
    const OutputTile& y = call.output();
    const std::size_t axis = resolve_axis(integers_of(call, 1)[0], y.rank());
    const Axes order = axes_last(y.rank(), {axis});
    const bool exclusive = call.attributes.integer("exclusive") != 0;
    const bool reverse = call.attributes.integer("reverse") != 0;
    const std::int64_t width = y.extents[axis];
    with_wide_type(y.dtype, [&]<class T>(T) {
      std::vector<T> rows = read<T>(permuted(call.input(0), order));
      for (std::int64_t start = 0; start < std::ssize(rows); start += width) {
        T total = Multiplies ? 1 : 0;
        for (std::int64_t i = 0; i < width; ++i) {
          T& x = rows[start + (reverse ? width - 1 - i : i)];
          const T before = std::exchange(total, Multiplies ? times(total, x) : plus(total, x));
          x = exclusive ? before : total;
        }
      }
      write(permuted(y, order), rows);
    });
  }
};

}  // namespace fusile::detail::kit

namespace fusile::op {

struct ArgMax : kit::ArgExtreme<true> {
  static constexpr std::string_view name = "ArgMax";
};

struct ArgMin : kit::ArgExtreme<false> {
  static constexpr std::string_view name = "ArgMin";
};

/// Gives values and their positions, always sorted.
struct TopK : kit::AlongAxis {
  static constexpr std::string_view name = "TopK";
  static constexpr std::array operands{operand("X"), operand("K").deciding_shape()};
  static constexpr std::array attributes{attribute("axis", -1), attribute("largest", 1),
                                         attribute("sorted", 1)};
  static constexpr std::size_t max_results = 2;

  static TensorTypes infer(const Signature& node) {
    const std::size_t axis = kit::axis_of(node.attributes);
    kit::require_type(node, 0, kit::Types::numbers);
    kit::require_one_element(node, 1);
    fusile::Shape shape = node.shape(0);
    shape[axis] = kit::listed_shape(node, 1)[0];
    kit::require(!is_never_negative(shape[axis] - node.shape(0)[axis] - 1),
                 {"cannot take ", shape[axis], " of ", node.shape(0)[axis], " elements"});
    return {{node.dtype(0), shape}, {DType::int64, shape}};
  }

  static kit::MaybeMap index_map(const Signature& node, kit::Results results) {
    const std::size_t axis = kit::axis_of(node.attributes);
    IndexMap map = kit::broadcast_operands(node, results);
    map.inputs[0][axis] = AxisAccess::whole();
    map.undivided_axes = {static_cast<int>(axis)};
    return map;
  }

  static void evaluate(const Call& call) {
    const std::size_t axis = kit::axis_of(call.attributes);
    const kit::Axes order = kit::axes_last(call.output().rank(), {axis});
    const TensorView x = kit::permuted(call.input(0), order);
    const MutableTensorView values = kit::permuted(call.output(), order);
    const kit::Integers positions = kit::Ranking{call.attributes.integer("largest") != 0}.best(
        call.input(0), axis, values.extents.back());
    Extents at(x.rank(), 0);
    for (const std::int64_t position : positions) {
      Extents from = at;
      from.back() = position;
      std::memcpy(values.at(at), x.at(from), size_of(x.dtype));
      next_index(at, values.extents);
    }
    if (call.outputs.size() > 1) write(kit::permuted(call.output(1), order), positions);
  }
};

struct CumSum : kit::Cumulative<false> {
  static constexpr std::string_view name = "CumSum";
};

struct CumProd : kit::Cumulative<true> {
  static constexpr std::string_view name = "CumProd";
};

}  // namespace fusile::op

namespace fusile::detail::kit {
using RankingOps = OpList<op::ArgMax, op::ArgMin, op::TopK, op::CumSum, op::CumProd>;
}  // namespace fusile::detail::kit
