#include "fusile/compile/sweep.hpp"

#include <array>
#include <functional>
#include <range/v3/algorithm/count.hpp>
#include <range/v3/algorithm/equal.hpp>
#include <range/v3/algorithm/none_of.hpp>

#include "fusile/compile/chip_file.hpp"

namespace fusile {
namespace {

Bytes sram_of(const Target& target) {
  Bytes total = 0;
  for (const Level& level : target.levels()) {
    if (level.role != Memory::ub || !target.streaming)
      total += level.size * (level.shared() ? 1 : target.cores);
  }
  return total;
}

/// The estimate leaves out the host's time, so a point must not win by giving work to it.
bool dominates(const SweepPoint& first, const SweepPoint& second) {
  const auto costs = [](const SweepPoint& point) {
    return std::array{static_cast<double>(point.sram_bytes), point.seconds,
                      static_cast<double>(point.plan->dram_bytes),
                      static_cast<double>(point.plan->host_kernels)};
  };
  return first.plan && costs(first) != costs(second) &&
         ranges::equal(costs(first), costs(second), std::less_equal());
}

struct Variant {
  Target target;
  std::vector<std::string> values;
};

std::vector<Variant> variants_of(const Target& target, std::span<const Variation> variations) {
  std::vector<Variant> variants{{target}};
  for (const auto& [trait, values] : variations) {
    if (values.empty() || ranges::count(variations, trait, &Variation::trait) > 1)
      detail::fail(ErrorKind::bad_argument, detail::printable(trait), " needs one list of values");
    if (variants.size() * values.size() > max_sweep_points)
      detail::fail(ErrorKind::bad_argument, "a sweep has at most ", max_sweep_points, " points");
    std::vector<Variant> longer;
    for (const Variant& variant : variants) {
      for (const std::string& value : values) {
        set_trait(longer.emplace_back(variant).target, trait, value);
        longer.back().values.push_back(value);
      }
    }
    variants = std::move(longer);
  }
  return variants;
}

}  // namespace

Sweep detail::sweep(const Graph& graph, Compilation compilation,
                    std::span<const Variation> variations) {
  Sweep found;
  for (const Variation& variation : variations) found.traits.push_back(variation.trait);
  for (const auto& [target, values] : variants_of(compilation.target, variations)) {
    SweepPoint& point = found.points.emplace_back(SweepPoint{values});
    bool is_chip = false;
    try {
      check_target(target);
      is_chip = true;
      point.sram_bytes = sram_of(target);
      compilation.target = target;
      point.plan = plan(graph, compilation).summary();
      point.seconds = point.plan->estimated_cycles / (target.clock_mhz * 1e6);
    } catch (const Error& error) {
      if (is_chip && error.kind() != ErrorKind::does_not_fit) throw;
      point.failure = error.what();
    }
  }
  for (SweepPoint& point : found.points) {
    point.pareto = point.plan && ranges::none_of(found.points, [&](const SweepPoint& other) {
                     return dominates(other, point);
                   });
  }
  return found;
}

Sweep sweep(const Target& target, const Graph& graph, std::span<const Variation> variations,
            const CompileOptions& options) {
  return detail::sweep(graph, {target, detail::default_patterns(options), options}, variations);
}

}  // namespace fusile
