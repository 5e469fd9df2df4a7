#pragma once

#include <array>
#include <span>
#include <string_view>

#include "fusile/compile/compile.hpp"

namespace fusile::detail {

struct ShippedTarget {
  std::string_view name;
  Target (*describe)(const CompileOptions&);
  Compilation (*prepare)(const pattern::PatternList<Graph>&, const CompileOptions&);
};

template <Hardware... Chips>
constexpr std::array<ShippedTarget, sizeof...(Chips)> ship{
    {{Chips::name, target_for<Chips>, compilation_for<Chips>}...}};

/// Those of `builtin_targets`.
[[nodiscard]] std::span<const ShippedTarget> shipped_targets();

}  // namespace fusile::detail
