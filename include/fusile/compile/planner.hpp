#pragma once

#include <memory>

#include "fusile/compile/options.hpp"
#include "fusile/program/program.hpp"

namespace fusile::detail {

/// Holds what passes from one stage to the next. The stages' sums are plain functions of a
/// `Target`, so they are compiled once for all chips; `compile` picks those that a chip needs.
class Planner {
 public:
  Planner(const Graph& graph, const pattern::PatternList<Graph>& patterns,
          const CompileOptions& options, const Target& target, TilerRegistry tilers);
  Planner(const Planner&) = delete;
  Planner& operator=(const Planner&) = delete;
  ~Planner();

  void rewrite();
  void legalize();
  void group();
  void tile();
  /// Slices runs of kernels and tiles them again, if that lowers the traffic.
  void stride();
  void place();
  [[nodiscard]] Program emit();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace fusile::detail
