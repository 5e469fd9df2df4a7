#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "fusile/compile/explain.hpp"
#include "fusile/compile/stages.hpp"

namespace fusile::detail {

/// A plan, and what passes between its stages saw on the way.
class Observed {
 public:
  Observed(const Graph& graph, Compilation compilation);

  [[nodiscard]] const Program& program() const { return *program_; }
  /// One for each region.
  [[nodiscard]] const std::vector<Grouping>& groupings() const { return groupings_; }
  /// The roots at which a rule applied, in the graph's order.
  [[nodiscard]] std::vector<std::string> roots_of(std::string_view rule) const;
  /// Nothing for a task that is not tiled.
  [[nodiscard]] std::optional<PlanExplanation::Choice> choice_for(const Task& task) const;

 private:
  Target target_;
  std::optional<Program> program_;
  std::vector<Grouping> groupings_;
  std::unordered_map<std::string, std::vector<std::string>> roots_;
  std::unordered_map<std::shared_ptr<const Kernel>, std::shared_ptr<const KernelTiler::Answer>>
      answers_;
};

}  // namespace fusile::detail
