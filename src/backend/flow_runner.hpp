#pragma once

#include <deque>
#include <optional>
#include <unordered_map>
#include <vector>

#include "region_runner.hpp"
#include "turn.hpp"

namespace fusile::detail {

/// Runs a program's flow, and hands each region that has tasks to a runner of its own.
class FlowRunner final : public AnyRunner {
 public:
  FlowRunner(const Program& program, MakeRunner make);
  /// With runners of that type, which share what they can.
  FlowRunner(const Program& program, const RunnerInfo& runner, RunOptions options);

  std::vector<NamedTensor> run(NamedTensors inputs) override;
  /// As part of another flow, whose caches it may append to.
  [[nodiscard]] FlowValues run_body(FlowValues inputs, RunLog& log);

  [[nodiscard]] std::string_view instruction_set() const override { return log_.instruction_set; }
  [[nodiscard]] std::optional<Bytes> counted_dram_bytes() const override { return log_.dram_bytes; }
  [[nodiscard]] std::span<const double> task_seconds() const override { return log_.seconds; }
  [[nodiscard]] std::span<const Program> timed_programs() const override { return log_.timed; }

 private:
  [[nodiscard]] FlowValues given_values(NamedTensors inputs) const;
  void check_shapes(const FlowValues& values) const;
  /// Gives all values by number, of which outputs and variables' next ones are still there.
  [[nodiscard]] FlowValues run_statements(FlowValues values, RunLog& log);
  [[nodiscard]] FlowValues run(const Flow::Statement& statement, FlowValues operands, RunLog& log);
  [[nodiscard]] FlowValues run_loop(const Flow::Statement& loop, FlowValues operands, RunLog& log);
  [[nodiscard]] FlowValue append_padded(const Flow::Statement& append, const FlowValues& operands);

  const Flow& flow_;
  MakeRunner make_;
  std::deque<RegionRunner> regions_;
  std::unordered_map<std::string_view, std::size_t> input_numbers_;
  FlowValues variables_;              ///< By input; absent until it is given.
  std::vector<std::size_t> readers_;  ///< By value.
  /// By input, what an `append_padded` has made of a variable in this run.
  std::unordered_map<std::size_t, FlowValue> grown_;
  RunLog log_;
  Turns turns_;
};

}  // namespace fusile::detail
