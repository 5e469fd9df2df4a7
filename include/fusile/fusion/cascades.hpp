#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "fusile/fusion/work.hpp"

namespace fusile::detail {

/// Chooses, for addressed memory, which kernels run as cascades and what lies on chip meanwhile.
class CascadePlanner {
 public:
  struct Request {
    std::span<const StrideRegions> strides;  ///< They compete; of equals, the first wins.
    std::span<const SlicedRun> settled;      ///< Runs that stay as they are cut.
    std::int64_t units = 0;                  ///< Of the room, that the plan may take.
    bool keeps_activations = false;          ///< None may leave the chip.
    double cost_to_beat = 0;
  };

  struct Choice {
    SlicePlan plan;
    std::vector<std::size_t> applied;  ///< How many new runs each stride has.
    double cost = 0;
  };

  /// All but `room` must outlive it.
  CascadePlanner(CutTable& table, const LevelRoom& room, const Target& target, const Prices& prices,
                 const CostFunction& tiled);
  CascadePlanner(const CascadePlanner&) = delete;
  CascadePlanner& operator=(const CascadePlanner&) = delete;
  ~CascadePlanner();

  /// The cheapest plan, if there is one.
  [[nodiscard]] std::optional<Choice> cheapest(const Request& request);
  /// The fewest units in which some plan keeps every activation on chip.
  [[nodiscard]] std::optional<std::int64_t> least_units(const Request& request);

  struct Facts;

 private:
  std::unique_ptr<Facts> facts_;
};

}  // namespace fusile::detail
