#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "fusile/graph/op_info.hpp"

// `kit` is what the built-in operators share. Its functions are compiled in src/ops, which keeps
// the operators' headers cheap to include.
namespace fusile::detail::kit {

struct Builtin {
  /// The library's one erased copy of the operator.
  static const OpInfo& precompiled(OpKey key);
};

/// Each family's header ends with one; the library erases what is on it.
template <class... Ops>
struct OpList {};

using Reals = std::vector<double>;
using Integers = std::vector<std::int64_t>;
using Axes = SmallVector<std::size_t, 6>;
using Results = std::span<const TensorType>;
using MaybeMap = std::optional<IndexMap>;

/// `count` times `AxisAccess::same`.
Access same_axes(std::size_t count);
/// `count` times `AxisAccess::whole`.
Access whole_axes(std::size_t count);
/// Reads each operand whole. An operator then overwrites the accesses that it can narrow.
IndexMap whole_operands(const Signature& node);
/// Every operand is broadcast against the first result, and all results have its shape.
IndexMap broadcast_operands(const Signature& node, Results results);

/// For `work`: the elements of a static shape, with an empty axis as 1.
double size_for_work(const Shape& shape);
/// For `work`: what a step of an outer loop costs, however short the loop within it.
inline constexpr double step_work = 64;

/// `first`, `first + 1`, ..., `end - 1`.
Axes axis_range(std::size_t first, std::size_t end);
[[nodiscard]] bool contains(const Axes& axes, std::size_t axis);
/// The product of the extents from `first` up to `end`, or to the last.
std::int64_t count_between(const Extents& extents, std::size_t first, std::size_t end = any_number);
Dim count_between(const Shape& shape, std::size_t first, std::size_t end = any_number);

}  // namespace fusile::detail::kit

namespace fusile::op {
namespace kit = detail::kit;
}  // namespace fusile::op
