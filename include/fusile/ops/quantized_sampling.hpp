#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>

#include "fusile/ops/cast.hpp"
#include "fusile/ops/gather.hpp"
#include "fusile/ops/quantized_vector.hpp"

// Integer operators that read between the entries of a table, or the pixels of a picture. Each
// gives the same bits on every chip.
namespace fusile::op {

/// Any function of one narrow integer. For bytes, `table` has an entry for each, the lowest first.
/// For 16 bits it has 513, one for each 128 values, and the result lies on the line between two.
struct Lookup : kit::Builtin {
  static constexpr std::string_view domain = "fusile";
  static constexpr std::string_view name = "Lookup";
  static constexpr std::array operands{operand("x"), operand("table")};
  static constexpr OpClass op_class = OpClass::elementwise;

  static constexpr int spacing_bits = 7;
  static constexpr std::int64_t entries(DType x) { return size_of(x) == 1 ? 256 : 513; }

  static TensorTypes infer(const Signature& node) {
    kit::require(kit::is_narrow_integer(node.dtype(0)) && kit::is_narrow_integer(node.dtype(1)),
                 {"x and table must be integers of 8 or 16 bits"});
    kit::require_shape(node, 1, {entries(node.dtype(0))});
    return {{node.dtype(1), node.shape(0)}};
  }

  static kit::MaybeMap index_map(const Signature& node, kit::Results results) {
    return IndexMap{{broadcast_access(node.shape(0), results[0].rank()), kit::whole_axes(1)}};
  }

  /// The result for the value that is `place` above the lowest.
  static std::int64_t look_up(const kit::Integers& table, std::int64_t place) {
    if (std::ssize(table) == entries(DType::int8)) return table[place];
    constexpr std::int64_t spacing = 1 << spacing_bits;
    const std::int64_t base = table[place / spacing];
    const std::int64_t rise = table[(place / spacing) + 1] - base;
    return base + (((rise * (place % spacing)) + (spacing / 2)) >> spacing_bits);
  }

  static void evaluate(const Call& call) {
    const kit::Integers table = kit::integers_of(call, 1);
    const std::int64_t lowest = kit::limits_of<std::int64_t>(call.input(0).dtype)[0];
    kit::Integers values = kit::integers_of(call, 0);
    for (std::int64_t& value : values) value = look_up(table, value - lowest);
    write(call.output(), values);
  }

  static void decompose(Expansion& b) {
    const DType dtype = b.type(b.operand(0)).dtype;
    kit::require_supported(size_of(dtype) == 1, {"a Lookup of 16 bits has no decomposition"});
    const ValueId lowest = b.scalar(is_signed_integer(dtype) ? INT8_MIN : 0, DType::int32);
    const ValueId places = b.add<Sub>({kit::cast_to(b, b.operand(0), DType::int32), lowest});
    b.yield(b.add<Gather>({b.operand(1), places}));
  }
};

/// Linear interpolation to the extents `sizes`. Along each axis, position `p` of the result lies at
/// `origins + p * steps` of the input, or at its edge. Halves round away from zero.
struct QLinearResize : kit::IntegersToIntegers {
  static constexpr std::string_view name = "QLinearResize";
  static constexpr std::array attributes{attribute("origins", AttributeKind::reals),
                                         attribute("sizes", AttributeKind::integers),
                                         attribute("steps", AttributeKind::reals)};
  static constexpr OpClass op_class = OpClass::pooling;

  /// A size of -1 keeps the input's.
  static TensorTypes infer(const Signature& node) {
    const Attributes& given = node.attributes;
    fusile::Shape shape = node.shape(0);
    kit::require(given.integers("sizes").size() == shape.size() &&
                     given.reals("origins").size() == shape.size() &&
                     given.reals("steps").size() == shape.size(),
                 {"origins, sizes and steps must each have ", shape.size(), " elements"});
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      const std::int64_t size = given.integers("sizes")[axis];
      if (size == -1) continue;
      kit::require(size > 0 && size <= 1 << 24 && shape[axis] != 0,
                   {"cannot resize an extent of ", shape[axis], " to ", size});
      kit::require(
          std::abs(given.reals("origins")[axis]) + std::abs(given.reals("steps")[axis]) < 1e15,
          {"origins and steps must be ordinary numbers"});
      shape[axis] = size;
    }
    return {{result_dtype(node), shape}};
  }

  static kit::MaybeMap index_map(const Signature& node, kit::Results results) {
    IndexMap map = kit::whole_operands(node);
    map.inputs[0] = kit::same_axes(results[0].rank());
    for (const std::size_t axis : resized_axes(node.attributes)) {
      const std::int64_t from = node.shape(0)[axis].value();
      const std::int64_t to = results[0].shape[axis].value();
      const std::int64_t stride = from / std::gcd(from, to);
      const std::int64_t divisor = to / std::gcd(from, to);
      std::int64_t low = INT64_MAX;
      std::int64_t high = INT64_MIN;
      for (std::int64_t at = 0; at < to; ++at) {
        const Taps taps(node.attributes, axis, from, at);
        low = std::min(low, taps.low - (at / divisor * stride));
        high = std::max(high, taps.high - (at / divisor * stride));
      }
      map.inputs[0][axis] = AxisAccess::window(axis, stride, low, high - low + 1, divisor);
    }
    return map;
  }

  /// Some axes may have grown before others shrink.
  static double work(const Signature& node, kit::Results results) {
    fusile::Shape largest = node.shape(0);
    for (std::size_t axis = 0; axis < largest.size(); ++axis)
      largest[axis] = max(largest[axis], results[0].shape[axis]);
    return kit::size_for_work(largest) * static_cast<double>(largest.size());
  }

  // Weights have 16 bits, so a picture's sums are exact here, as in a chip's integers.
  static void evaluate(const Call& call) {
    const InputTile& x = call.input(0);
    const OutputTile& y = call.output();
    kit::Reals values = read<double>(x);
    Extents extents = x.extents;
    for (const std::size_t axis : resized_axes(call.attributes)) {
      const std::int64_t inner = kit::count_between(extents, axis + 1);
      kit::Reals next;
      for (std::int64_t outer = 0; outer < kit::count_between(extents, 0, axis); ++outer) {
        const std::int64_t first = (outer * extents[axis]) - x.origin[axis];
        for (std::int64_t at = 0; at < y.extents[axis]; ++at) {
          const Taps taps(call.attributes, axis, x.whole[axis], y.origin[axis] + at);
          for (std::int64_t i = 0; i < inner; ++i) {
            next.push_back((values[((first + taps.low) * inner) + i] * (1 - taps.weight)) +
                           (values[((first + taps.high) * inner) + i] * taps.weight));
          }
        }
      }
      values = std::move(next);
      extents[axis] = y.extents[axis];
    }
    const double scale = kit::scalar_of(call, 1) / kit::scalar_of(call, 3);
    const double x_zero = kit::scalar_of(call, 2);
    const double y_zero = kit::scalar_of(call, 4);
    for (double& value : values) value = std::round(((value - x_zero) * scale) + y_zero);
    write(y, values);
  }

  static void decompose(Expansion& b) {
    expand(b, [&](std::vector<ValueId> reals) {
      for (const std::size_t axis : resized_axes(b.attributes()))
        reals[0] = interpolated(b, reals[0], axis);
      return reals[0];
    });
  }

 private:
  /// The two positions of an input of extent `from` that make position `at`.
  struct Taps {
    Taps(const Attributes& given, std::size_t axis, std::int64_t from, std::int64_t at) {
      const double exact =
          given.reals("origins")[axis] + (given.reals("steps")[axis] * static_cast<double>(at));
      const double x =
          std::clamp(std::round(exact * 0x1p16) / 0x1p16, 0.0, static_cast<double>(from - 1));
      low = static_cast<std::int64_t>(x);
      high = static_cast<std::int64_t>(std::ceil(x));
      weight = x - std::floor(x);
    }

    std::int64_t low;
    std::int64_t high;
    double weight;  ///< Of `high`.
  };

  static kit::Axes resized_axes(const Attributes& given) {
    kit::Axes axes;
    for (std::size_t axis = 0; axis < given.integers("sizes").size(); ++axis) {
      if (given.integers("sizes")[axis] != -1) axes.push_back(axis);
    }
    return axes;
  }

  static ValueId interpolated(Expansion& b, ValueId x, std::size_t axis) {
    const std::int64_t from = to_extents({b.type(x).shape[axis]})[0];
    Extents along(b.type(x).rank() - axis, 1);
    along[0] = b.attributes().integers("sizes")[axis];
    fusile::Shape lows;
    fusile::Shape highs;
    kit::Reals weights;
    for (std::int64_t at = 0; at < along[0]; ++at) {
      const Taps taps(b.attributes(), axis, from, at);
      lows.push_back(taps.low);
      highs.push_back(taps.high);
      weights.push_back(taps.weight);
    }
    const ValueId low = b.add<Gather>({x, b.integers(lows)}, {{"axis", axis}});
    const ValueId rise = b.add<Sub>({b.add<Gather>({x, b.integers(highs)}, {{"axis", axis}}), low});
    return b.add<Add>(
        {low, b.add<Mul>({rise, b.constant(Tensor(DType::float32, along, weights))})});
  }
};

}  // namespace fusile::op

namespace fusile::detail::kit {
using QuantizedSamplingOps = OpList<op::Lookup, op::QLinearResize>;
}  // namespace fusile::detail::kit
