#include "fusile/backend/simulator/simulator.hpp"

#include <algorithm>
#include <utility>

#include "../flow_runner.hpp"
#include "../turn.hpp"
#include "chip.hpp"
#include "staging.hpp"

namespace fusile {
namespace detail {
namespace {

Program on_scratchpads(Program program) {
  if (program.target().cached) {
    fail(ErrorKind::bad_argument, program.target().name,
         " has caches, and only scratchpads can be simulated");
  }
  return program;
}

}  // namespace

SimulatedChip::SimulatedChip(const Program& program)
    : planned_(on_scratchpads(program)), program_(program), outside_(program) {
  for (std::size_t index = 0; index < memories_.size(); ++index)
    memories_[index].resize(program.target().capacity(core_memories[index]));
}

std::vector<NamedTensor> SimulatedChip::run(
    std::span<const NamedTensor> inputs, const std::function<void(std::size_t, const Task&)>& run) {
  check_events(program_);
  outside_.begin_run(inputs);
  for (std::size_t index = 0; const Task& task : program_.tasks()) {
    blaming([&] { return printable(task.name); },
            [&] {
              if (runs_on_cores(task.kernel->kind)) check_task(task, program_.target());
              outside_.begin_task(task);
              run(index++, task);
              outside_.finish_task(task);
            });
  }
  return outside_.finish_run(program_.parts().lengths);
}

void SimulatedChip::simulate(const Task& task, const StepRunner& run_step) {
  if (runs_on_cores(task.kernel->kind)) {
    // Blocks share nothing but their arguments, so one core can run them all in turn.
    Core core(task, program_.target(), memories_, outside_, run_step);
    for (std::int64_t block = 0; block < task.block_count(); ++block) core.run_block(block);
    return;
  }
  for (const Argument& argument : task.arguments)
    outside_.count(outside_.in_place(argument).size() * size_of(argument.dtype));
  run_untiled(task, outside_.regions());
}

const std::function<void(const TaskCall&)>* kernel_for(const Task& task,
                                                       const OwnKernels& kernels) {
  std::vector<std::string_view> operators;
  for (const Instruction& instruction : task.kernel->program.body) {
    const auto* step = std::get_if<Step>(&instruction);
    if (step != nullptr && step->makes_results()) operators.push_back(step->op->key.name);
  }
  if (operators.size() == 1) {
    const auto own = kernels.operators.find(operators.front());
    if (own != kernels.operators.end()) return &own->second;
  }
  const bool has_own_step =
      runs_on_cores(task.kernel->kind) &&
      std::any_of(operators.begin(), operators.end(),
                  [&](std::string_view name) { return kernels.steps.contains(name); });
  return kernels.tasks && !has_own_step && task.kernel->kind != KernelKind::host ? &kernels.tasks
                                                                                 : nullptr;
}

}  // namespace detail

struct Simulator::State {
  State(const Program& program, OwnKernels own) : chip(program), kernels(std::move(own)) {}

  void run(std::size_t index, const Task& task) {
    const auto* own = detail::kernel_for(task, kernels);
    if (own == nullptr) {
      chip.simulate(task, [&](const TileCall& tile, std::int64_t /*block*/, const Box& /*at*/) {
        const auto step = kernels.steps.find(tile.step.op->key.name);
        step != kernels.steps.end() ? step->second(tile) : run_reference(tile);
      });
      return;
    }
    const detail::StagedTask staged(task, chip.outside());
    (*own)({index, task, staged.addresses()});
    if (const auto stray = staged.stray_write())
      detail::fail(ErrorKind::fault, "its own kernel wrote where it may not, at address ", *stray);
    for (std::size_t argument = 0; argument < task.arguments.size(); ++argument) {
      if (task.arguments[argument].written)
        chip.outside().store_all(task, task.arguments[argument], staged.elements(argument));
    }
  }

  detail::SimulatedChip chip;
  OwnKernels kernels;
  detail::Turns turns;
};

namespace {

/// A region on a simulator that has the user's kernels.
class SimulatedRegion final : public AnyRunner {
 public:
  SimulatedRegion(const Program& region, const OwnKernels& kernels)
      : AnyRunner(region), simulator_(region, kernels) {}

  std::vector<NamedTensor> run(NamedTensors inputs) override { return simulator_.run(inputs); }
  bool set_extents(RunTimeExtents lengths) override { return simulator_.set_extents(lengths); }
  [[nodiscard]] std::optional<Bytes> counted_dram_bytes() const override {
    return simulator_.counted_dram_bytes();
  }

 private:
  Simulator simulator_;
};

}  // namespace

Simulator::Simulator(const Program& program, OwnKernels kernels) {
  if (program.flow() == nullptr) {
    state_ = std::make_unique<State>(program, std::move(kernels));
    return;
  }
  flow_ = std::make_unique<detail::FlowRunner>(
      program, [kernels = std::move(kernels)](const Program& region) {
        return std::make_unique<SimulatedRegion>(region, kernels);
      });
}

Simulator::Simulator(Simulator&&) noexcept = default;
Simulator& Simulator::operator=(Simulator&&) noexcept = default;
Simulator::~Simulator() = default;

std::vector<NamedTensor> Simulator::run(NamedTensors inputs) {
  if (flow_) return flow_->run(inputs);
  const detail::Turns::Turn turn(state_->turns, "simulator");
  const detail::StandardFloatMode mode;
  return state_->chip.run(inputs,
                          [&](std::size_t index, const Task& task) { state_->run(index, task); });
}

bool Simulator::set_extents(RunTimeExtents lengths) {
  if (flow_) return false;
  const detail::Turns::Turn turn(state_->turns, "simulator");
  state_->chip.set_extents(lengths);
  return true;
}

Bytes Simulator::counted_dram_bytes() const {
  return flow_ ? flow_->counted_dram_bytes().value_or(0) : state_->chip.outside().counted();
}

}  // namespace fusile
