#pragma once

#include <algorithm>

#include "fusile/tiling/tiler.hpp"
#include "new_operator/causal_conv.hpp"

namespace acme {

using namespace fusile::literals;

/// Its filter unit takes up to `lanes` channels at once, and streams along time.
struct Chip {
  static constexpr std::string_view name = "acme";
  static constexpr int cores = 2;
  static constexpr auto ub_size = 16_KiB;
  static constexpr auto l2_size = 0_KiB;
  static constexpr auto operators = std::to_array<fusile::SupportedOperator>(
      {fusile::supported<CausalConv>({fusile::DType::float32}), {"Swish"}, {"MaxPool"}});
};

inline constexpr std::int64_t lanes = 16;

/// Deals groups of lanes out to the cores, and takes as many steps at once as fit.
inline std::optional<fusile::TilingResult> tile_causal_conv(const fusile::TilingRequest& request) {
  const std::int64_t batch = request.problem.axes[0].extent;
  const std::int64_t channels = request.problem.axes[1].extent;
  const std::int64_t time = request.problem.axes[2].extent;
  const std::int64_t group = std::min(lanes, channels);
  fusile::Tiling tiling{.loops = {{.extent = batch, .block = batch, .tile = 1},
                                  {.extent = channels, .block = group, .tile = group},
                                  {.extent = time, .block = time, .tile = time}},
                        .order = {0, 1, 2},
                        .double_buffered = true};

  // `fits` counts the halo, both copies, and whatever is fused into the kernel.
  std::int64_t& steps = tiling.loops[2].tile;
  for (; !fits(request.problem, tiling, request.target); steps = (steps + 1) / 2) {
    if (steps == 1) return std::nullopt;
  }

  // The backend has a variant of its code for each number of taps, and is told the steps.
  const auto taps = std::get<fusile::TensorDescription>(request.inputs[1]).original_extents[2];
  return fusile::TilingResult{.tiling = tiling,
                              .key = static_cast<std::uint64_t>(taps),
                              .data = fusile::TilingData().append(steps)};
}

}  // namespace acme

template <>
struct fusile::Tiler<acme::Chip, fusile::OpClass::pooling> {
  static std::optional<TilingResult> tile(const TilingRequest& request) {
    const bool is_ours = request.op.key == schema_of<acme::CausalConv>.key;
    return is_ours ? acme::tile_causal_conv(request) : default_tiler(request);
  }
};
