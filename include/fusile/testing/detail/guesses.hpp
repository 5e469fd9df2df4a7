#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "fusile/graph/attributes.hpp"
#include "fusile/support/random.hpp"

namespace fusile::detail::checking {

/// Plausible operands and attributes for an operator of which only the schema is known. Wrong
/// guesses do no harm: its shape rule refuses them. Names that ONNX uses make good ones likelier.
class Guesses {
 public:
  explicit Guesses(Random& random) : random_(&random) {}

  std::int64_t extent() { return random_->pick(std::array{1, 2, 2, 2, 3, 3, 4, 4, 4, 5, 6}); }

  Extents fresh_shape(std::int64_t rank) {
    // Equal extents let a rule confuse two axes without a shape error to give it away.
    const std::int64_t common = extent();
    const double sameness = random_->chance(0.3) ? 0.9 : 0.1;
    Extents shape;
    while (rank-- > 0) shape.push_back(random_->chance(sameness) ? common : extent());
    return shape;
  }

  Extents fresh_shape() {
    return fresh_shape(random_->pick(std::array{0, 1, 2, 2, 3, 3, 4, 4, 4, 5}));
  }

  /// One that might go with `other` in a broadcast, a product, a convolution or a norm.
  Extents shape_beside(Extents other) {
    const auto rank = static_cast<std::int64_t>(other.size());
    if (rank == 0) return random_->chance(0.5) ? other : fresh_shape();
    const std::int64_t channels = other[rank > 1 ? 1 : 0];
    switch (random_->integer(0, 11)) {
      case 0: return {};
      case 1: return {channels};
      case 2: return {random_->chance(0.6) ? other.back() : random_->pick(other)};
      case 3: return {other.back(), extent()};
      case 4:
        for (std::int64_t axis = 0; axis < rank; ++axis) other[axis] = axis == 1 ? channels : 1;
        other.erase(other.begin(), other.begin() + random_->integer(0, 1));
        return other;
      case 5:
        for (std::int64_t& dim : other) dim = random_->chance(0.5) ? 1 : dim;
        other.erase(other.begin(), other.begin() + random_->integer(0, rank - 1));
        if (random_->chance(0.25)) other.insert(other.begin(), random_->chance(0.5) ? 1 : extent());
        return other;
      case 6:
        if (rank > 1) other[rank - 2] = other.back();
        other.back() = extent();
        return other;
      case 7: return filter_for(other);
      case 8: other[random_->integer(0, rank - 1)] = extent(); return other;
      case 9:
        return random_->chance(0.5) ? Extents(random_->integer(1, rank + 1), 1) : fresh_shape();
      default: return other;
    }
  }

  /// The elements of an integer operand or attribute of a node whose first operand is `first`.
  Extents integers(std::string_view name, const Extents& first) {
    const auto rank = static_cast<std::int64_t>(first.size());
    const std::int64_t spatial = std::max<std::int64_t>(rank - 2, 0);
    if (name == "perm") return shuffled(rank);
    if (name == "shape" && random_->chance(0.8)) return reshaped(first);
    if (name == "shape") return shape_beside(first);
    if (name == "pads") return pads(random_->chance(0.5) ? spatial : rank);
    if (name == "strides" || name == "dilations" || name == "kernel_shape") {
      return list(spatial, 1, random_->chance(0.5) ? 1 : 2);
    }
    if (name == "output_padding") return list(spatial, 0, 1);
    if (name == "starts") return {random_->integer(0, 2)};
    if (name == "ends") return {random_->pick(std::array{1, 2, 2, 3, 1000})};
    if (name == "steps") return {random_->pick(std::array{1, 1, 1, 2})};
    if (name != "axes") return list(random_->integer(1, std::max<std::int64_t>(rank, 2)), 0, 3);
    if (rank == 0 || random_->chance(0.4)) return {random_->chance(0.5) ? -1 : axis(rank)};
    Extents axes = shuffled(rank);
    axes.resize(random_->integer(1, rank));
    return axes;
  }

  /// Nothing leaves the attribute out.
  std::optional<Attribute> attribute(const AttributeSpec& spec, const Extents& first) {
    if (random_->chance(spec.has_default ? 0.5 : 0.35)) return std::nullopt;
    switch (spec.kind) {
      case AttributeKind::integer:
        if (spec.name == "axis") return axis(static_cast<std::int64_t>(first.size()));
        // ONNX's codes for the element types.
        if (spec.name == "to") return random_->pick(std::array{1, 1, 2, 3, 6, 7, 9, 10, 11});
        return random_->pick(std::array{0, 1, 1, 2, 2, 3});
      // Files keep real attributes in single precision.
      case AttributeKind::real: return static_cast<float>(random_->real(0.1, 2));
      case AttributeKind::integers: return integers(spec.name, first);
      case AttributeKind::text:
        return random_->pick(
            std::array{"tanh", "reflect", "edge", "SAME_UPPER", "VALID", "linear"});
      default: return std::nullopt;
    }
  }

  Extents shuffled(std::int64_t count) {
    Extents order;
    for (std::int64_t next = 0; next < count; ++next) {
      order.insert(order.begin() + random_->integer(0, next), next);
    }
    return order;
  }

  /// As many elements, with axes merged, split, added or dropped.
  Extents reshaped(const Extents& shape) {
    Extents result;
    for (const std::int64_t dim : shape) {
      if (!result.empty() && random_->chance(0.3)) {
        result.back() *= dim;
      } else if (dim % 2 == 0 && random_->chance(0.3)) {
        result.insert(result.end(), {2, dim / 2});
      } else if (dim != 1 || random_->chance(0.5)) {
        result.push_back(dim);
      }
      if (random_->chance(0.1)) result.push_back(1);
    }
    if (random_->chance(0.15)) std::reverse(result.begin(), result.end());
    return result;
  }

 private:
  std::int64_t axis(std::int64_t rank) { return rank == 0 ? 0 : random_->integer(-rank, rank - 1); }

  Extents list(std::int64_t count, std::int64_t low, std::int64_t high) {
    Extents values;
    while (count-- > 0) values.push_back(random_->integer(low, high));
    return values;
  }

  /// Mostly of the axes after the first two only.
  Extents pads(std::int64_t axes) {
    Extents values = list(2 * axes, 0, random_->integer(0, 2));
    if (axes > 2 && random_->chance(0.7))
      values[0] = values[1] = values[axes] = values[axes + 1] = 0;
    return values;
  }

  Extents filter_for(Extents input) {
    if (input.size() < 2) return input;
    for (std::size_t axis = 2; axis < input.size(); ++axis) {
      input[axis] = random_->integer(1, std::clamp<std::int64_t>(input[axis], 1, 3));
    }
    const bool grouped = input[1] % 2 == 0 && random_->chance(0.4);
    input[0] = grouped ? 2 * random_->integer(1, 2) : extent();
    if (random_->chance(0.4)) {
      std::swap(input[0], input[1]);
    } else if (grouped) {
      input[1] /= 2;
    }
    return input;
  }

  Random* random_;
};

}  // namespace fusile::detail::checking
