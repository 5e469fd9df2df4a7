#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "../support/recently_used.hpp"
#include "fusile/backend/runner.hpp"
#include "fusile/program/flow.hpp"
#include "growing_tensor.hpp"
#include "turn.hpp"

namespace fusile::detail {

/// Runs a program's flow, and hands each region that has tasks to a runner of its own.
class FlowRunner final : public AnyRunner {
 public:
  using Make = std::function<std::unique_ptr<AnyRunner>(const Program&)>;

  /// Planned regions are made ready here, and open ones when their shapes come.
  FlowRunner(const Program& program, Make make);
  /// With runners of that type, which share what they can.
  FlowRunner(const Program& program, const RunnerInfo& runner, RunOptions options);

  std::vector<NamedTensor> run(NamedTensors inputs) override;
  [[nodiscard]] std::string_view instruction_set() const override { return instruction_set_; }
  [[nodiscard]] std::optional<Bytes> counted_dram_bytes() const override { return counted_; }

 private:
  using Tensors = std::vector<Tensor>;
  using Runners = RecentlyUsed<std::unique_ptr<AnyRunner>>;

  struct VariableState {
    const Flow::Variable* variable = nullptr;
    Tensor value;  ///< Absent until it is given, and if it grows.
    std::optional<GrowingTensor> growing;
  };

  [[nodiscard]] Tensors given_values(NamedTensors inputs) const;
  void check_shapes(const Tensors& values) const;
  [[nodiscard]] std::int64_t longest(const Flow::Variable& variable) const;
  [[nodiscard]] Tensors run(const Flow::Statement& statement, Tensors operands);
  [[nodiscard]] Tensors run_region(std::size_t index, Tensors operands);
  [[nodiscard]] Tensors run_loop(const Flow::Statement& loop, Tensors operands);
  [[nodiscard]] AnyRunner& runner_for(std::size_t index, const Tensors& operands);
  [[nodiscard]] std::unique_ptr<AnyRunner> ready(const Program& program);

  const Flow& flow_;
  Make make_;
  std::vector<std::unique_ptr<Runners>> runners_;  ///< By region, and then by shapes.
  std::unordered_map<std::string_view, std::size_t> input_numbers_;
  std::unordered_map<std::size_t, VariableState> variables_;  ///< By input.
  std::vector<std::size_t> readers_;                          ///< By value.
  std::string instruction_set_;
  std::optional<Bytes> counted_;
  Turns turns_;
};

}  // namespace fusile::detail
