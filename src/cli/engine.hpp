#pragma once

#include <span>
#include <string_view>
#include <variant>
#include <vector>

#include "fusile/backend/cpu/executor.hpp"
#include "fusile/backend/simulator/simulator.hpp"
#include "inputs.hpp"
#include "json.hpp"

namespace fusile::cli {

inline constexpr std::string_view reference_target = "reference";

/// The target that `--target` names, with the sizes that other flags give it.
Target chosen_target(const Arguments& arguments);

/// Throws if the target or a pattern is unknown, or a flag does not suit the target.
void check_planning_flags(const Arguments& arguments);

/// A model made ready to run on the chosen target.
class Engine {
 public:
  Engine(const Arguments& arguments, const LoadedModel& model);

  std::vector<NamedTensor> run(std::span<const NamedTensor> inputs);

  /// Null on `reference`, which plans nothing.
  [[nodiscard]] const Program* program() const { return program_ ? &*program_ : nullptr; }
  /// Null on any other target than `cpu`.
  [[nodiscard]] const cpu::Executor* executor() const {
    return std::get_if<cpu::Executor>(&backend_);
  }
  [[nodiscard]] const Simulator* simulator() const { return std::get_if<Simulator>(&backend_); }

  [[nodiscard]] double plan_ms() const { return plan_ms_; }
  [[nodiscard]] double ready_ms() const { return ready_ms_; }
  /// The plan's figures, as `compile` and `run` report them.
  [[nodiscard]] Json::Object figures() const;

 private:
  std::optional<Program> program_;
  std::variant<Graph, cpu::Executor, Simulator> backend_;
  double plan_ms_ = 0;
  double ready_ms_ = 0;
};

/// Plans the model for the chosen target.
Program plan(const Arguments& arguments, const Graph& graph, const Bindings& bindings);

}  // namespace fusile::cli
