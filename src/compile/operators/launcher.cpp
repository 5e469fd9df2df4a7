#include "launcher.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "description.hpp"
#include "stream_state.hpp"

namespace fusile::detail {
namespace {

Bytes size_in_bytes(const TensorType& type) {
  return dense_size(type.dtype, to_extents(type.shape));
}

bool overlap(const void* a, Bytes a_size, const void* b, Bytes b_size) {
  const auto first = reinterpret_cast<std::uintptr_t>(a);
  const auto second = reinterpret_cast<std::uintptr_t>(b);
  return std::max(first, second) < std::min(first + a_size, second + b_size);
}

void check_buffer(const auto& buffer, Bytes size, std::string_view role, std::size_t index) {
  const auto address = reinterpret_cast<std::uintptr_t>(buffer.data);
  if (size == 0 || (address != 0 && (address & (size_of(buffer.dtype) - 1)) == 0)) return;
  fail(ErrorKind::bad_argument, role, ' ', index,
       address == 0 ? " is null" : " is not aligned to its elements");
}

class PlannedLauncher final : public Launcher {
 public:
  PlannedLauncher(ExactOperator given, bool quick, const Program& program, ProgramRunner runner)
      : Launcher(std::move(given), quick), runner_(std::move(runner)) {
    for (const Port& port : program.inputs()) {
      std::size_t operand = 0;
      while (input_name(*exact().op, operand) != port.name) ++operand;
      operands_.push_back(operand);
    }
  }

 private:
  void launch(const Inputs& operands, const Outputs& outputs) override {
    Inputs inputs;
    for (const std::size_t operand : operands_) inputs.push_back(operands[operand]);
    runner_({inputs.data(), inputs.size()}, {outputs.data(), outputs.size()});
  }

  ProgramRunner runner_;
  std::vector<std::size_t> operands_;  ///< For each of the program's inputs.
};

}  // namespace

ExactOperator::ExactOperator(const OpInfo& info, OperatorDescription exact)
    : op(&info), description(std::move(exact)) {
  // As in a graph. A shape rule would make a type for each.
  if (description.result_count > UINT16_MAX)
    fail(ErrorKind::unsupported, "this ", info.key.name, " has more than 65535 results");
  std::vector<OperandDescription>& operands = description.operands;
  while (!operands.empty() && operands.back().type.dtype == DType::none) operands.pop_back();
  for (const OperandDescription& operand : operands)
    bytes = checked_add(bytes, size_in_bytes(operand.type));
  const auto known = facts();
  results = blaming([&] { return info.key.name; },
                    [&] {
                      return infer_node(info, {known.data(), known.size()}, description.attributes,
                                        description.result_count);
                    });
  for (const TensorType& type : results) {
    if (!is_static(type.shape))
      fail(ErrorKind::unsupported, "the shape of this ", info.key.name, " depends on the data");
    bytes = checked_add(bytes, size_in_bytes(type));
  }
}

SmallVector<OperandFacts, 6> ExactOperator::facts() const {
  SmallVector<OperandFacts, 6> known;
  for (const auto& [type, constant] : description.operands) {
    known.push_back({type.dtype != DType::none ? &type : nullptr, constant ? &*constant : nullptr});
  }
  return known;
}

Launcher::Launcher(ExactOperator exact, bool quick) : exact_(std::move(exact)), quick_(quick) {
  for (const OperandDescription& operand : exact_.description.operands)
    operand_sizes_.push_back(operand.is_input() ? size_in_bytes(operand.type) : 0);
  for (const TensorType& type : exact_.results) result_sizes_.push_back(size_in_bytes(type));
}

void Launcher::submit(const std::shared_ptr<Launcher>& launcher, Stream& stream,
                      std::span<const InputRef> operands, std::span<const OutputRef> outputs) {
  Launcher& self = *launcher;
  Inputs from;
  Outputs to;
  for (std::size_t index = 0; index < self.operand_sizes_.size(); ++index) {
    check_buffer(operands[index], self.operand_sizes_[index], "operand", index);
    from.push_back(operands[index].data);
  }
  for (std::size_t index = 0; index < outputs.size(); ++index) {
    const OutputRef& output = outputs[index];
    const TensorType& type = self.exact_.results[index];
    if (output.dtype != type.dtype ||
        !std::equal(type.shape.begin(), type.shape.end(), output.extents.begin(),
                    output.extents.end(),
                    [](const Dim& dim, std::int64_t extent) { return dim.value() == extent; })) {
      fail(ErrorKind::bad_argument, "output ", index, " of this ", self.exact_.op->key.name,
           " must be ", type, ", not ", output.dtype, output.extents);
    }
    check_buffer(output, self.result_sizes_[index], "output", index);
    for (std::size_t other = 0; other < index; ++other) {
      if (overlap(output.data, self.result_sizes_[index], to[other], self.result_sizes_[other]))
        fail(ErrorKind::bad_argument, "outputs ", other, " and ", index, " overlap");
    }
    to.push_back(output.data);
  }
  if (self.quick_ && StreamState::of(stream).run_if_idle([&] { self.run(from, to); })) return;
  stream.enqueue([launcher, from, to] { launcher->run(from, to); });
}

void Launcher::run(Inputs operands, const Outputs& outputs) {
  if (std::all_of(result_sizes_.begin(), result_sizes_.end(), [](Bytes size) { return size == 0; }))
    return;
  std::vector<std::shared_ptr<std::byte>> copies;
  for (std::size_t index = 0; index < operands.size(); ++index) {
    const Bytes size = operand_sizes_[index];
    for (std::size_t output = 0; output < outputs.size(); ++output) {
      if (!overlap(operands[index], size, outputs[output], result_sizes_[output])) continue;
      operands[index] =
          std::memcpy(copies.emplace_back(allocate_bytes(size)).get(), operands[index], size);
    }
  }
  const Turns::Turn turn(turns_, "operator");
  const StandardFloatMode mode;
  blaming([&] { return exact_.op->key.name; }, [&] { launch(operands, outputs); });
}

std::shared_ptr<Launcher> planned_launcher(ExactOperator exact, bool quick, const Program& program,
                                           ProgramRunner runner) {
  return std::make_shared<PlannedLauncher>(std::move(exact), quick, program, std::move(runner));
}

}  // namespace fusile::detail
