#pragma once

#include <optional>
#include <span>
#include <string>

#include "fusile/hardware/cpu.hpp"
#include "fusile/tiling/tiler.hpp"

namespace fusile {
namespace detail {

/// A CPU's products read packed weights and write results as streams, so only their rows and their
/// temporaries need to stay in cache. Tiles are as large as that allows.
[[nodiscard]] std::optional<TilingResult> tile_cpu_product(const TilingRequest& request,
                                                           bool high_precision = false);

struct CpuProductTiler {
  static std::optional<TilingResult> tile(const TilingRequest& request) {
    return tile_cpu_product(request);
  }
};

}  // namespace detail

template <>
struct Tiler<hardware::Cpu, OpClass::contraction> : detail::CpuProductTiler {};
template <>
struct Tiler<hardware::Cpu, OpClass::attention> : detail::CpuProductTiler {};

}  // namespace fusile
