#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "../support/json.hpp"
#include "fusile/compile/explain.hpp"
#include "model.hpp"

// With a `node`, these speak only of that one.
namespace fusile::driver {

struct PlanStory {
  std::vector<std::string> assumed;  ///< The shapes that were made up, for inputs that had none.
  PlanExplanation why;
};

PlanStory explain_whole_plan(const Settings& settings, const LoadedModel& model,
                             const std::optional<std::string>& node);

struct PatternStory {
  pattern::PatternInfo pattern;
  std::vector<std::string> assumed;
  /// For each application, the nodes that it is known by.
  std::vector<std::vector<std::string>> applied;
  /// Rows of a node and its reason, the nearest first.
  std::vector<std::vector<std::string>> misses;
};

/// Throws, with the nearest name, if there is none.
const pattern::PatternInfo& find_pattern(const Settings& settings, std::string_view name);

PatternStory explain_pattern(const Settings& settings, LoadedModel model,
                             const pattern::PatternInfo& info,
                             const std::optional<std::string>& node);

detail::Json::Object to_json(const PlanStory& story);
detail::Json::Object to_json(const PatternStory& story);

}  // namespace fusile::driver
