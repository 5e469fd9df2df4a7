#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "fusile/backend/simulator/own_kernels.hpp"
#include "fusile/emit/emit.hpp"

// The differential runner for what lies between a backend's kernels: addresses, order and waits.
namespace fusile {

/// A step, as far as a stream of commands can tell.
struct LoggedStep {
  std::string op;
  std::vector<Place> inputs;  ///< Of the operands that are present.
  std::vector<Place> outputs;
};

/// What a backend tells its chip to do. Fill it from the commands that the backend wrote, or from a
/// model of the chip as it runs them. It is a `Backend` itself.
class CommandLog {
 public:
  using Command = std::variant<Transfer, Wait, LoggedStep>;

  void transfer(const Transfer& transfer) { commands_.emplace_back(transfer); }
  /// One that lists no buffers waits for all.
  void wait(const Wait& wait) { commands_.emplace_back(wait); }
  void step(LoggedStep step) { commands_.emplace_back(std::move(step)); }
  void step(const StepCall& call);
  /// What runs off the cores is not logged.
  static void run_whole(const StepCall& /*call*/) {}

  [[nodiscard]] const std::vector<Command>& commands() const { return commands_; }

 private:
  std::vector<Command> commands_;
};

namespace detail {

/// The plan's own commands, and where each block's begin.
struct PlannedLog : CommandLog {
  struct Mark {
    std::size_t command = 0;
    const Task* task = nullptr;
    std::int64_t block = 0;
  };

  void begin_task(const Task& task) { marks.push_back({commands().size(), &task}); }
  void begin_block(std::int64_t block) {
    marks.push_back({commands().size(), marks.back().task, block});
  }

  std::vector<Mark> marks;
};

[[nodiscard]] std::optional<Departure> first_departure(const Program& program,
                                                       const PlannedLog& planned,
                                                       const CommandLog& log);

}  // namespace detail

/// Where `log` first does something else than the plan needs: it skips a wait, takes a tensor from
/// DRAM that lies in L2, or moves or computes the wrong bytes. It may wait more, and may cut the
/// same bytes into other descriptors.
template <Hardware Chip>
[[nodiscard]] std::optional<Departure> first_departure(const Program& program,
                                                       const CommandLog& log) {
  detail::PlannedLog planned;
  emit<Chip>(program, planned);
  return detail::first_departure(program, planned, log);
}

}  // namespace fusile
