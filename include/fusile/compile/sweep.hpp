#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "fusile/compile/compile.hpp"

// One model on many variants of a chip.
namespace fusile {

/// A trait and its values, as `set_trait` takes them.
struct Variation {
  std::string trait;
  std::vector<std::string> values;
};

struct SweepPoint {
  std::vector<std::string> values;  ///< One for each variation.
  Bytes sram_bytes = 0;             ///< All memories on the chip, over all cores.
  std::optional<Summary> plan;
  std::string failure;  ///< Why there is no plan.
  double seconds = 0;   ///< The estimate, at the chip's clock.
  /// No other point is as good in SRAM, traffic, time and host kernels, and better in one.
  bool pareto = false;
};

struct Sweep {
  std::vector<std::string> traits;
  std::vector<SweepPoint> points;
};

inline constexpr std::size_t max_sweep_points = 4096;

/// Plans for each combination of values; the last trait changes fastest. A trait or a value that
/// cannot be read throws. A combination that is no chip, or on which nothing fits, has a `failure`.
[[nodiscard]] Sweep sweep(const Target& target, const Graph& graph,
                          std::span<const Variation> variations,
                          const CompileOptions& options = {});

/// A page that needs nothing else: charts of SRAM, traffic and time, and the table.
[[nodiscard]] std::string to_html(const Sweep& sweep, std::string_view title);

namespace detail {
[[nodiscard]] Sweep sweep(const Graph& graph, Compilation compilation,
                          std::span<const Variation> variations);

/// The headings, and then a row for each point.
[[nodiscard]] std::vector<std::vector<std::string>> table_of(const Sweep& sweep);
}  // namespace detail

}  // namespace fusile
