#include "flow_runner.hpp"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "../support/memo_key.hpp"
#include "fusile/ops/detail/interpreter.hpp"

namespace fusile::detail {
namespace {

/// How many shapes of an open region stay ready.
constexpr std::size_t remembered_shapes = 32;

FlowRunner::Make sharing_maker(const Program& program, const RunnerInfo& runner,
                               RunOptions options) {
  runner.share(program.target(), options);
  return [&runner, options = std::move(options)](const Program& region) {
    return runner.make(region, options);
  };
}

}  // namespace

FlowRunner::FlowRunner(const Program& program, const RunnerInfo& runner, RunOptions options)
    : FlowRunner(program, sharing_maker(program, runner, std::move(options))) {}

FlowRunner::FlowRunner(const Program& program, Make make)
    : AnyRunner(program),
      flow_(*program.flow()),
      make_(std::move(make)),
      readers_(program.inputs().size()) {
  for (const Flow::Region& region : flow_.regions) {
    Runners& runners = *runners_.emplace_back(std::make_unique<Runners>(remembered_shapes));
    if (region.kind == Flow::Region::Kind::planned) runners.add({}, ready(*region.program));
    if (region.kind == Flow::Region::Kind::open && !region.plan) {
      fail(ErrorKind::unsupported,
           "the program plans for shapes as they come, so it needs the compiler; pass it through "
           "with_planner");
    }
  }
  std::size_t number = 0;
  for (const Port& port : this->program().inputs()) input_numbers_.emplace(port.name, number++);
  for (const FixedInput& fixed : this->program().fixed_inputs())
    input_numbers_.emplace(fixed.name, number++);
  for (const Flow::Statement& statement : flow_.statements) {
    for (const std::size_t operand : statement.operands) ++readers_[operand];
    readers_.resize(readers_.size() + statement.result_count);
  }
  for (const std::size_t output : flow_.outputs) ++readers_[output];
  for (const Flow::Variable& variable : flow_.variables) {
    variables_[variable.input].variable = &variable;
    ++readers_[variable.next];
  }
}

std::unique_ptr<AnyRunner> FlowRunner::ready(const Program& program) {
  return program.flow() != nullptr ? std::make_unique<FlowRunner>(program, make_) : make_(program);
}

/// By input; absent for a variable that is left out.
FlowRunner::Tensors FlowRunner::given_values(NamedTensors inputs) const {
  const std::size_t count = program().inputs().size();
  Tensors values(count + program().fixed_inputs().size());
  for (const auto& [name, tensor] : inputs) {
    const auto known = input_numbers_.find(name);
    if (known == input_numbers_.end())
      fail(ErrorKind::bad_argument, "the program takes no input ", printable(name));
    if (std::exchange(values[known->second], tensor).dtype() != DType::none)
      fail(ErrorKind::bad_argument, "input ", printable(name), " is given twice");
    if (known->second >= count &&
        program().fixed_inputs()[known->second - count].tensor != tensor) {
      fail(ErrorKind::bad_argument, "input ", printable(name),
           " decides a shape, and the program was compiled for other values");
    }
  }
  values.resize(count);
  return values;
}

void FlowRunner::check_shapes(const Tensors& values) const {
  DimValues sizes;
  for (std::size_t index = 0; index < values.size(); ++index) {
    const std::string& name = program().inputs()[index].name;
    const TensorType& type = flow_.input_types[index];
    if (values[index].dtype() == DType::none)
      fail(ErrorKind::bad_argument, "input ", printable(name), " is not given");
    if (values[index].dtype() != type.dtype) {
      fail(ErrorKind::bad_argument, "input ", printable(name), " must be ", type.dtype, ", not ",
           values[index].dtype());
    }
    bind_shape(name, type.shape, values[index].extents(), sizes);
  }
  for (const DimRange& range : flow_.ranges) {
    for (const auto& [symbol, size] : sizes) {
      if (symbol == range.name) require_within(range, size);
    }
  }
}

/// The rows that a variable may come to have, or 0 if its range has no end.
std::int64_t FlowRunner::longest(const Flow::Variable& variable) const {
  const Dim& length = flow_.input_types[variable.input].shape[*variable.axis];
  for (const DimRange& range : flow_.ranges) {
    if (length.symbol_name() == range.name && range.most != DimRange::unbounded)
      return range.most + 1;
  }
  return 0;
}

std::vector<NamedTensor> FlowRunner::run(NamedTensors inputs) {
  const Turns::Turn turn(turns_, "session");
  const Tensors given = given_values(inputs);
  Tensors values = given;
  for (const auto& [input, state] : variables_) {
    if (given[input].dtype() == DType::none)
      values[input] = state.growing ? state.growing->outline() : state.value;
  }
  check_shapes(values);
  counted_.reset();
  std::vector<std::size_t> readers = readers_;
  const auto take = [&](std::size_t value) {
    return --readers[value] == 0 ? std::exchange(values[value], {}) : values[value];
  };
  try {
    for (auto& [input, state] : variables_) {
      if (const auto axis = state.variable->axis; axis && given[input].dtype() != DType::none)
        state.growing.emplace(given[input], *axis, longest(*state.variable));
    }
    for (const Flow::Statement& statement : flow_.statements) {
      Tensors operands;
      operands.reserve(statement.operands.size());
      for (const std::size_t operand : statement.operands) operands.push_back(take(operand));
      Tensors results = blaming([&] { return printable(statement.name); },
                                [&] { return run(statement, std::move(operands)); });
      results.resize(statement.result_count);
      for (Tensor& result : results)
        values.push_back(readers[values.size()] != 0 ? std::move(result) : Tensor());
    }
  } catch (...) {
    // Some may have grown, and others not.
    for (auto& [input, state] : variables_) state = {state.variable};
    throw;
  }
  // What passed through untouched may only be lent, and must not outlive the call.
  std::unordered_set<const std::byte*> lent;
  for (const Tensor& input : given) lent.insert(input.bytes().data());
  const auto own = [&](std::size_t number) {
    const Tensor& value = values[number];
    return lent.contains(value.bytes().data()) ? Tensor(value.view()) : value;
  };
  std::vector<NamedTensor> outputs;
  outputs.reserve(flow_.outputs.size());
  for (const Port& port : program().outputs())
    outputs.push_back({port.name, own(flow_.outputs[outputs.size()])});
  for (auto& [input, state] : variables_) {
    if (!state.growing) state.value = own(state.variable->next);
  }
  return outputs;
}

FlowRunner::Tensors FlowRunner::run(const Flow::Statement& statement, Tensors operands) {
  using Kind = Flow::Statement::Kind;
  switch (statement.kind) {
    case Kind::branch: {
      const std::size_t taken = statement.regions[is_true(operands.front()) ? 0 : 1];
      operands.erase(operands.begin());
      return run_region(taken, std::move(operands));
    }
    case Kind::loop: return run_loop(statement, std::move(operands));
    case Kind::append: {
      GrowingTensor& variable = variables_.at(statement.operands.front()).growing.value();
      variable.append(operands.back());
      return {variable.room()};
    }
    case Kind::run: break;
  }
  return run_region(statement.regions.front(), std::move(operands));
}

FlowRunner::Tensors FlowRunner::run_loop(const Flow::Statement& loop, Tensors operands) {
  const std::size_t region = loop.regions.front();
  const auto [inputs, outputs] = port_types(flow_.regions[region]);
  const LoopBody steps{
      .counter = inputs[0],
      .condition = inputs[1],
      .carried = loop.carried,
      .stacked = {outputs.begin() + 1 + static_cast<std::ptrdiff_t>(loop.carried), outputs.end()},
      .run = [&](const Tensors& values) { return run_region(region, values); }};
  return repeat(steps, std::move(operands));
}

FlowRunner::Tensors FlowRunner::run_region(std::size_t index, Tensors operands) {
  const Flow::Region& region = flow_.regions[index];
  if (region.kind == Flow::Region::Kind::host)
    return run_nested(*region.graph, std::move(operands));
  AnyRunner& runner = runner_for(index, operands);
  std::vector<NamedTensor> inputs;
  inputs.reserve(operands.size());
  for (const Port& port : runner.program().inputs())
    inputs.push_back({port.name, std::move(operands[inputs.size()])});
  Tensors results;
  for (NamedTensor& output : runner.run(inputs)) results.push_back(std::move(output.tensor));
  if (const auto bytes = runner.counted_dram_bytes()) counted_ = counted_.value_or(0) + *bytes;
  if (instruction_set_.empty()) instruction_set_ = runner.instruction_set();
  return results;
}

AnyRunner& FlowRunner::runner_for(std::size_t index, const Tensors& operands) {
  const Flow::Region& region = flow_.regions[index];
  const bool is_open = region.kind == Flow::Region::Kind::open;
  std::string key;
  for (const Tensor& operand : std::span(operands).first(is_open ? operands.size() : 0))
    add_list_to_key(key, operand.extents());
  if (const auto* known = runners_[index]->find(key)) return **known;
  Bindings shapes;
  for (const ValueId input : region.graph->inputs())
    shapes.shapes.emplace_back(region.graph->name(input), operands[shapes.shapes.size()].extents());
  return *runners_[index]->add(std::move(key), ready(region.plan(shapes)));
}

}  // namespace fusile::detail
