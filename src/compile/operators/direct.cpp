// Operators that run straight on whole tensors, with no program.
#include <algorithm>
#include <array>
#include <utility>

#include "../../backend/cpu/routine.hpp"
#include "fusile/backend/cpu/machine.hpp"
#include "launcher.hpp"

namespace fusile::detail {
namespace {

/// Keeps a tile for each whole tensor, so that a launch only has to point them at the buffers.
class WholeTensorLauncher : public Launcher {
 protected:
  WholeTensorLauncher(ExactOperator given, bool quick) : Launcher(std::move(given), quick) {
    for (const auto& [type, constant] : exact().description.operands) {
      inputs_.push_back(tile_of<InputTile>(type));
      if (constant)
        inputs_.back().data = constants_.emplace_back(constant->evaluate().view()).bytes().data();
    }
    for (const TensorType& type : exact().results) outputs_.push_back(tile_of<OutputTile>(type));
  }

  virtual void evaluate(std::span<const InputTile> inputs, std::span<const OutputTile> outputs) = 0;

 private:
  template <class Tile>
  static Tile tile_of(const TensorType& type) {
    const Extents extents = to_extents(type.shape);
    return Tile::all_of({nullptr, type.dtype, extents, dense_strides(extents)});
  }

  void launch(const Inputs& operands, const Outputs& outputs) final {
    for (std::size_t index = 0; index < inputs_.size(); ++index) {
      if (exact().description.operands[index].is_input())
        inputs_[index].data = static_cast<const std::byte*>(operands[index]);
    }
    for (std::size_t index = 0; index < outputs_.size(); ++index)
      outputs_[index].data = static_cast<std::byte*>(outputs[index]);
    evaluate(inputs_, outputs_);
  }

  std::vector<Tensor> constants_;
  std::vector<InputTile> inputs_;
  std::vector<OutputTile> outputs_;
};

class HostLauncher final : public WholeTensorLauncher {
 public:
  HostLauncher(ExactOperator given, bool quick) : WholeTensorLauncher(std::move(given), quick) {}

 private:
  void evaluate(std::span<const InputTile> inputs, std::span<const OutputTile> outputs) override {
    exact().op->evaluate({inputs, outputs, exact().description.attributes});
  }
};

class OneTileLauncher final : public WholeTensorLauncher {
 public:
  OneTileLauncher(ExactOperator given, std::unique_ptr<cpu::detail::Routine> routine,
                  const cpu::detail::Microkernels& kernels)
      : WholeTensorLauncher(std::move(given), true),
        routine_(std::move(routine)),
        worker_{&kernels} {}

 private:
  void evaluate(std::span<const InputTile> inputs, std::span<const OutputTile> outputs) override {
    routine_->run({.inputs = inputs,
                   .output = outputs.front(),
                   .second = outputs.size() > 1 ? &outputs[1] : nullptr},
                  worker_);
  }

  std::unique_ptr<cpu::detail::Routine> routine_;
  cpu::detail::Worker worker_;
};

/// An elementwise operator whose operands are each full-size or one number is one long row.
class RowLauncher final : public WholeTensorLauncher {
 public:
  RowLauncher(ExactOperator given, const cpu::detail::Map& map,
              const cpu::detail::Microkernels& kernels)
      : WholeTensorLauncher(std::move(given), true), map_(map), kernels_(kernels) {
    map_.columns = element_count(exact().results.front().shape).value();
    for (std::size_t index = 0; index < map_.operands.size(); ++index) {
      cpu::detail::Map::Operand& operand = map_.operands[index];
      operand.data = &(numbers_[index] = *operand.data);
      const std::vector<OperandDescription>& operands = exact().description.operands;
      operand.repeats = index >= operands.size() || element_count(operands[index].type.shape) == 1;
    }
  }

  static bool suits(const ExactOperator& exact) {
    const std::vector<OperandDescription>& operands = exact.description.operands;
    return std::all_of(operands.begin(), operands.end(), [&](const OperandDescription& operand) {
      const Dim count = element_count(operand.type.shape);
      return count == 1 || count == element_count(exact.results.front().shape);
    });
  }

 private:
  void evaluate(std::span<const InputTile> inputs, std::span<const OutputTile> outputs) override {
    for (std::size_t index = 0; index < inputs.size(); ++index) {
      if (inputs[index].dtype != DType::none)
        map_.operands[index].data = cpu::detail::floats(inputs[index]);
    }
    map_.out = cpu::detail::floats(outputs.front());
    kernels_.map(map_);
  }

  cpu::detail::Map map_;
  std::array<float, 3> numbers_{};  ///< For the operands that the node does not give.
  const cpu::detail::Microkernels& kernels_;
};

bool is_contiguous_along(const TensorType& type, std::optional<int> axis) {
  if (!axis || type.dtype == DType::none) return true;
  const Extents extents = to_extents(type.shape);
  const std::size_t wanted = *axis < 0 ? extents.size() + *axis : *axis;
  return wanted < extents.size() && (extents[wanted] == 1 || dense_strides(extents)[wanted] == 1);
}

/// Null unless there is a routine that can take the tensors as they lie.
std::unique_ptr<cpu::detail::Routine> routine_for_whole(const ExactOperator& exact) {
  const OpInfo& op = *exact.op;
  const std::vector<OperandDescription>& operands = exact.description.operands;
  const auto facts = exact.facts();
  const Signature node{
      {facts.data(), facts.size()}, exact.description.attributes, exact.results.size()};
  if (op.index_map == nullptr || element_count(exact.results.front().shape) == 0) return nullptr;
  for (const OperandDescription& operand : operands) {
    if (element_count(operand.type.shape) == 0) return nullptr;
  }
  if (!cpu::supports(op, node)) return nullptr;
  std::optional<IndexMap> map = op.index_map(node, {exact.results.data(), exact.results.size()});
  if (!map) return nullptr;
  for (AxisAccess& along : map->inputs.front()) {
    if (along.kind == AxisAccess::Kind::reduced) along = AxisAccess::whole();
  }
  std::unique_ptr<cpu::detail::Routine> routine =
      cpu::detail::routine_for(op, node, map->inputs.front());
  if (routine == nullptr) return nullptr;
  const cpu::detail::Routine::Needs needs = routine->needs();
  bool suits = is_contiguous_along(exact.results.front(), needs.result_axis);
  for (std::size_t index = 0; index < std::min(operands.size(), needs.operand_axes.size()); ++index)
    suits = suits && is_contiguous_along(operands[index].type, needs.operand_axes[index]);
  return suits ? std::move(routine) : nullptr;
}

}  // namespace

std::shared_ptr<Launcher> host_launcher(ExactOperator exact, bool quick) {
  return std::make_shared<HostLauncher>(std::move(exact), quick);
}

std::shared_ptr<Launcher> one_tile_launcher(ExactOperator& exact,
                                            std::string_view instruction_set) {
  std::unique_ptr<cpu::detail::Routine> routine = routine_for_whole(exact);
  if (routine == nullptr) return nullptr;
  for (const cpu::detail::Microkernels* kernels : cpu::detail::available_microkernels()) {
    if (!instruction_set.empty() && kernels->instruction_set != instruction_set) continue;
    if (const auto map = routine->as_map(); map && RowLauncher::suits(exact))
      return std::make_shared<RowLauncher>(std::move(exact), *map, *kernels);
    // A plan packs constant weights once, which this would do at each launch.
    const std::size_t packed = routine->needs().packed_operand;
    if (routine->packed_size(*kernels) != 0 && exact.description.operands[packed].constant) break;
    return std::make_shared<OneTileLauncher>(std::move(exact), std::move(routine), *kernels);
  }
  return nullptr;
}

}  // namespace fusile::detail
