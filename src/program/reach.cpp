#include "fusile/program/detail/reach.hpp"

#include <algorithm>

namespace fusile::detail {
namespace {

/// The window `own` of a result that is itself the window `outer` of a loop.
std::optional<AxisAccess> window_of_window(const AxisAccess& own, const AxisAccess& outer) {
  AxisAccess both = own;
  both.axis = outer.axis;
  if (outer == AxisAccess::same(outer.axis)) return both;
  if (own.stride <= 0 || outer.stride <= 0) return std::nullopt;
  const std::int64_t first = checked_add(outer.offset, own.shift);
  const std::int64_t steps =
      floor_div(checked_add(first, outer.extent - 1), own.divisor) - floor_div(first, own.divisor);
  both.extent = checked_add(checked_mul(steps, own.stride), own.extent);
  if (outer.stride % own.divisor == 0) {
    both.stride = checked_mul(outer.stride / own.divisor, own.stride);
    both.offset = checked_add(checked_mul(floor_div(first, own.divisor), own.stride), own.offset);
    both.divisor = outer.divisor;
    both.shift = outer.shift;
    return both;
  }
  // Otherwise both ends must step at the same positions of the loop.
  if (outer.divisor != 1 || outer.stride != 1 || (outer.extent - 1) % own.divisor != 0)
    return std::nullopt;
  both.shift = checked_add(first, outer.shift);
  return both;
}

}  // namespace

std::optional<Reach> composed(const AxisAccess& own, std::int64_t extent, const Reach& result,
                              std::int64_t result_extent) {
  if (own == AxisAccess::same(own.axis) && extent == result_extent) return result;
  // The result's tiles are cut off at its edges, so the operand's are at the footprint of those.
  const std::int64_t made = std::min(result.trim.end, result_extent) - result.trim.first;
  if (made <= 0) return std::nullopt;
  const auto [first, count] = Reach{own}.span<std::int64_t>(extent, result.trim.first, made, 0);
  Reach operand{AxisAccess::whole(), {first, first + count < extent ? first + count : INT64_MAX}};
  if (!result.moves()) return operand;
  const std::optional<AxisAccess> window = window_of_window(own, result.access);
  if (!window || (result.trim.seen != 0 && own.divisor != 1)) return std::nullopt;
  operand.access = *window;
  operand.trim.seen = checked_mul(result.trim.seen, own.stride);
  return operand;
}

Reach loosened(Reach reach, std::int64_t extent, std::int64_t origin, std::int64_t length) {
  const auto [first, count] = Reach{reach.access}.span<std::int64_t>(extent, origin, length, 0);
  if (reach.trim.first <= first) reach.trim.first = 0;
  if (reach.trim.end >= first + count) reach.trim.end = INT64_MAX;
  return reach;
}

Reach hull(const Reach& a, const Reach& b) {
  Reach both{AxisAccess::whole(),
             {std::min(a.trim.first, b.trim.first), std::max(a.trim.end, b.trim.end)}};
  AxisAccess alike = b.access;
  alike.offset = a.access.offset;
  alike.extent = a.access.extent;
  if (!a.moves() || alike != a.access) return both;
  both.access = a.access;
  both.access.offset = std::min(a.access.offset, b.access.offset);
  both.access.extent =
      std::max(a.access.offset + a.access.extent, b.access.offset + b.access.extent) -
      both.access.offset;
  both.trim.seen =
      std::min(a.access.offset + a.trim.seen, b.access.offset + b.trim.seen) - both.access.offset;
  return both;
}

}  // namespace fusile::detail
