#pragma once

#include "routine.hpp"

namespace fusile::cpu::detail {

/// The result and three operands, with their axes in the result's memory order and merged where
/// all four allow. There are always at least two axes.
struct Merged {
  Extents extents{1, 1};
  std::array<Extents, 4> strides{Extents{0, 1}, Extents{0, 0}, Extents{0, 0}, Extents{0, 0}};

  Merged(const Extents& whole, const Layout& layout, const std::array<Extents, 4>& given) {
    for (const std::size_t axis : layout) {
      if (whole[axis] == 1) continue;
      bool merges = true;
      for (std::size_t which = 0; which < given.size(); ++which)
        merges = merges && strides[which].back() == given[which][axis] * whole[axis];
      if (!merges && extents.back() != 1) {
        extents.push_back(1);
        for (Extents& steps : strides) steps.push_back(0);
      }
      extents.back() *= whole[axis];
      for (std::size_t which = 0; which < given.size(); ++which)
        strides[which].back() = given[which][axis];
    }
  }

  /// Of two or three tensors, in the memory order of the first.
  Merged(const Extents& whole, const Extents& first, const Extents& second,
         const Extents* third = nullptr)
      : Merged(whole, layout_of(whole, first),
               std::array{first, second, third != nullptr ? *third : first, first}) {}

  /// How far one of the tensors moves along a row.
  [[nodiscard]] Index step(std::size_t which) const { return strides[which].back(); }

  /// Calls `visit(offsets)` with where each row starts in each of the tensors.
  void for_each_row(const auto& visit) const {
    const auto& [to, a, b, c] = strides;
    for_each_offset<4>(extents, extents.size() - 1, {&to, &a, &b, &c}, visit);
  }
};

}  // namespace fusile::cpu::detail
