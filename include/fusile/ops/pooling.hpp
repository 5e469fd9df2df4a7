#pragma once

#include <cmath>

#include "fusile/ops/detail/folding.hpp"
#include "fusile/ops/detail/window.hpp"

namespace fusile::detail::kit {

/// As pools along one axis each, and a long one of those as several or as a reduction.
void split_pool(Expansion& b, const OpInfo& pool);

struct Pool : Builtin {
  static constexpr std::array operands{operand("X")};
  static constexpr OpClass op_class = OpClass::pooling;

  static void normalize(const Signature& node, Attributes& given) {
    require_rank(node, 0, 3, any_number);
    Window::normalize(given, node.shape(0));
  }

  static TensorTypes infer(const Signature& node) {
    return {{common_type(node, Types::floats), Window(node.attributes).slid_over(node.shape(0))}};
  }

  static MaybeMap index_map(const Signature& node, Results results) {
    IndexMap map{{Window(node.attributes).access(AxisAccess::same(1))}};
    if (results.size() > 1) map.other_outputs = {same_axes(results[0].rank())};
    return map;
  }

  static double work(const Signature& node, Results results) {
    return size_for_work(to_shape(node.attributes.integers("kernel_shape"))) *
           (size_for_work(results[0].shape) + step_work);
  }

  /// Calls `visit(to, from)` with the flat positions, in their tiles, of each result and each
  /// element of its window, the latter in row-major order. Padding is left out.
  static void for_each_tap(const Call& call, const auto& visit) {
    const Window window(call.attributes);
    const InputTile& x = call.input(0);
    const OutputTile& y = call.output();
    if (x.size() == 0 || y.size() == 0) return;
    const std::int64_t planes = count_between(y.extents, 0, 2);
    const std::int64_t plane_size = count_between(x.extents, 2);
    Extents tap(window.rank(), 0);
    do {
      const Integers offsets = window.offsets(tap, box_of(y), box_of(x));
      for (std::int64_t plane = 0, to = 0; plane < planes; ++plane) {
        for (const std::int64_t offset : offsets) {
          if (offset >= 0) visit(to, (plane * plane_size) + offset);
          ++to;
        }
      }
    } while (next_index(tap, window.kernel));
  }
};

/// Folds all spatial axes to extent 1.
template <class Op>
struct GlobalPool : Folding<Op> {
  static constexpr std::array operands{operand("X")};
  static constexpr Types types = Types::floats;

  static TensorTypes infer(const Signature& node) {
    require_rank(node, 0, 2, any_number);
    return {{common_type(node, types),
             reduced_shape(node.shape(0), axis_range(2, node.type(0).rank()), true)}};
  }
  static MaybeMap index_map(const Signature& node, Results results) {
    return reduction_map(node, axis_range(2, results[0].rank()), true);
  }
  static Axes axes(const Call& call) { return axis_range(2, call.input(0).rank()); }
};

}  // namespace fusile::detail::kit

namespace fusile::op {

/// The second result is the flat position in X of each window's first maximum.
struct MaxPool : kit::Pool {
  static constexpr std::string_view name = "MaxPool";
  static constexpr OpProperties properties{.sensitivity = Sensitivity::exact};
  static constexpr auto attributes =
      kit::window_attributes(attribute("ceil_mode", 0), attribute("storage_order", 0));
  static constexpr std::size_t max_results = 2;

  static TensorTypes infer(const Signature& node) {
    if (!is_float(node.dtype(0)) && size_of(node.dtype(0)) != 2)
      kit::require_type(node, 0, kit::Types::bytes);
    const fusile::Shape shape = kit::Window(node.attributes).slid_over(node.shape(0));
    return {{node.dtype(0), shape}, {DType::int64, shape}};
  }

  static void evaluate(const Call& call) {
    const kit::Reals x = read<double>(call.input(0));
    kit::Reals y(call.output().size(), -HUGE_VAL);
    kit::Integers winners(y.size(), -1);
    for_each_tap(call, [&](std::int64_t to, std::int64_t from) {
      if (winners[to] >= 0 && (x[from] <= y[to] || std::isnan(y[to]))) return;
      y[to] = x[from];
      winners[to] = from;
    });
    write(call.output(), y);
    if (call.outputs.size() == 1) return;
    for (std::int64_t& winner : winners) winner = winner < 0 ? -1 : position_in_whole(call, winner);
    write(call.output(1), winners);
  }

  static void decompose(Expansion& b) { kit::split_pool(b, precompiled({"", name})); }

 private:
  static std::int64_t position_in_whole(const Call& call, std::int64_t in_tile) {
    const InputTile& x = call.input(0);
    const bool column_major = call.attributes.integer("storage_order") != 0;
    std::int64_t position = 0;
    for (std::size_t axis = x.rank(); axis-- > 0; in_tile /= x.extents[axis]) {
      position += (x.origin[axis] + (in_tile % x.extents[axis])) *
                  (column_major && axis >= 2 ? kit::count_between(x.whole, 2, axis)
                                             : kit::count_between(x.whole, axis + 1));
    }
    return position;
  }
};

struct AveragePool : kit::Pool {
  static constexpr std::string_view name = "AveragePool";
  static constexpr auto attributes =
      kit::window_attributes(attribute("ceil_mode", 0), attribute("count_include_pad", 0));

  static void evaluate(const Call& call) {
    const kit::Reals x = read<double>(call.input(0));
    kit::Reals y(call.output().size());
    for_each_tap(call, [&](std::int64_t to, std::int64_t from) { y[to] += x[from]; });
    const kit::Reals counts = tap_counts(call);
    for (std::size_t i = 0; i < y.size(); ++i) y[i] /= std::max(counts[i % counts.size()], 1.0);
    write(call.output(), y);
  }

  static void decompose(Expansion& b) { kit::split_pool(b, precompiled({"", name})); }

  /// The divisor of each result in a plane. What `ceil_mode` adds beyond the pads never counts.
  static kit::Reals tap_counts(const Call& call) {
    const kit::Window window(call.attributes);
    Box counted{Extents(window.rank() + 2, 0), call.input(0).whole};
    if (call.attributes.integer("count_include_pad") != 0) {
      for (std::size_t axis = 0; axis < window.rank(); ++axis) {
        counted.origin[axis + 2] = -window.pads[axis];
        counted.extents[axis + 2] += window.pads[axis] + window.pads[axis + window.rank()];
      }
    }
    kit::Reals counts(kit::count_between(call.output().extents, 2));
    Extents tap(window.rank(), 0);
    do {
      const kit::Integers offsets = window.offsets(tap, kit::box_of(call.output()), counted);
      for (std::size_t i = 0; i < counts.size(); ++i) counts[i] += offsets[i] < 0 ? 0 : 1;
    } while (next_index(tap, window.kernel));
    return counts;
  }
};

struct LpPool : kit::Pool {
  static constexpr std::string_view name = "LpPool";
  static constexpr OpProperties properties{.sensitivity = Sensitivity::sensitive};
  static constexpr auto attributes =
      kit::window_attributes(attribute("ceil_mode", 0), attribute("p", 2));

  static void evaluate(const Call& call) {
    const auto p = static_cast<double>(call.attributes.integer("p"));
    kit::Reals x = read<double>(call.input(0));
    for (double& value : x) value = std::pow(std::abs(value), p);
    kit::Reals y(call.output().size());
    for_each_tap(call, [&](std::int64_t to, std::int64_t from) { y[to] += x[from]; });
    for (double& value : y) value = std::pow(value, 1 / p);
    write(call.output(), y);
  }
};

struct GlobalAveragePool : kit::GlobalPool<GlobalAveragePool> {
  static constexpr std::string_view name = "GlobalAveragePool";
  static constexpr OpProperties properties{.additive = true};
  static double last(double total, std::int64_t count, const Attributes& /*attributes*/) {
    return total / static_cast<double>(count);
  }
};

struct GlobalMaxPool : kit::GlobalPool<GlobalMaxPool> {
  static constexpr std::string_view name = "GlobalMaxPool";
  static constexpr OpProperties properties{.sensitivity = Sensitivity::exact};
  template <class T>
  static T first(DType dtype) {
    return kit::limits_of<T>(dtype)[0];
  }
  static double combine(double a, double b) { return kit::larger(a, b); }
};

struct GlobalLpPool : kit::GlobalPool<GlobalLpPool> {
  static constexpr std::string_view name = "GlobalLpPool";
  static constexpr std::array attributes{attribute("p", 2)};
  static double term(double x, const Attributes& given) {
    return std::pow(std::abs(x), static_cast<double>(given.integer("p")));
  }
  static double last(double total, std::int64_t /*count*/, const Attributes& given) {
    return std::pow(total, 1 / static_cast<double>(given.integer("p")));
  }
};

}  // namespace fusile::op

namespace fusile::detail::kit {
using PoolingOps = OpList<op::MaxPool, op::AveragePool, op::LpPool, op::GlobalAveragePool,
                          op::GlobalMaxPool, op::GlobalLpPool>;
}  // namespace fusile::detail::kit
