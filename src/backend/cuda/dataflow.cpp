#include "dataflow.hpp"

#include <range/v3/algorithm/all_of.hpp>
#include <range/v3/algorithm/contains.hpp>
#include <range/v3/algorithm/count_if.hpp>
#include <range/v3/algorithm/find.hpp>
#include <range/v3/view/reverse.hpp>

#include "code.hpp"

namespace fusile::cuda::detail {

std::vector<OperandFacts> Operation::facts() const {
  std::vector<OperandFacts> all(types.size());
  for (std::size_t operand = 0; operand < all.size(); ++operand) {
    const std::optional<Constant>& constant = constants[operand];
    if (has(operand)) all[operand] = {&types[operand], constant ? &*constant : nullptr};
  }
  return all;
}

Extents Operation::reduced_extents() const {
  Extents extents;
  for (std::size_t axis = 0; const AxisAccess& along : map.inputs.front()) {
    if (along.kind == AxisAccess::Kind::reduced) {
      extents.resize(std::max<std::size_t>(extents.size(), along.axis + 1), 1);
      extents[along.axis] = types.front().shape[axis].value();
    }
    ++axis;
  }
  return extents;
}

const Weight& weight_of(const Program& program, const Argument& argument) {
  return *ranges::find(program.weights(), argument.tensor, &Weight::tensor);
}

Dataflow::Dataflow(const Program& program, const Task& task, std::span<const Formula> own,
                   Extents rooms)
    : program_(program), task_(task), own_(own), rooms_(std::move(rooms)) {
  const TileProgram& tiles = task.kernel->program;
  for (const Buffer& held : tiles.buffers) {
    if (element_count(held.whole) > INT32_MAX / 2)
      fail(ErrorKind::unsupported, "a tensor on a GPU has fewer than 2^30 elements");
    sources_.push_back({sources_.size()});
  }
  for (const Instruction& instruction : tiles.body) {
    if (const auto* load = std::get_if<Load>(&instruction))
      sources_[load->buffer].argument = load->argument;
    if (const auto* alias = std::get_if<Alias>(&instruction))
      sources_[alias->to].home = alias->from;
    if (const auto* store = std::get_if<Store>(&instruction)) stores_.push_back(*store);
    if (const auto* step = std::get_if<Step>(&instruction);
        step != nullptr && step->makes_results())
      add(*step);
  }
}

void Dataflow::add(const Step& step) {
  Operation operation{&step};
  for (const std::size_t input : step.inputs) {
    const bool given = input != no_buffer;
    operation.types.push_back(given ? TensorType{buffer(input).dtype, to_shape(buffer(input).whole)}
                                    : TensorType());
    operation.constants.push_back(given ? constant_in(input) : std::nullopt);
  }
  const std::vector<OperandFacts> facts = operation.facts();
  const Signature node{facts, step.attributes, step.outputs.size()};
  const Buffer& made = buffer(operation.output());
  const TensorType result{made.dtype, to_shape(made.whole)};
  std::optional<IndexMap> map =
      supports_with(own_, *step.op, node) ? step.op->index_map(node, {&result, 1}) : std::nullopt;
  if (!map) fail(ErrorKind::unsupported, "there is no CUDA code for this ", step.op->key.name);
  operation.map = std::move(*map);
  sources_[operation.output()].operation = operations_.size();
  operations_.push_back(std::move(operation));
}

std::optional<Constant> Dataflow::constant_in(std::size_t buffer) const {
  const std::optional<std::size_t> index = argument(buffer);
  if (!index) return std::nullopt;
  const Argument& view = task_.arguments[*index];
  if (view.address.region != MemoryRegion::weight ||
      element_count(view.box.extents) > Constant::small_size)
    return std::nullopt;
  const Weight& weight = weight_of(program_, view);
  return Constant::lazy(view.dtype, view.box.extents, [&weight, &view] {
    const Tensor all = weight.constant.evaluate();
    return Tensor(TensorView{all.bytes().data() + (view.address.offset - weight.offset), view.dtype,
                             view.box.extents, view.strides});
  });
}

const Operation* Dataflow::maker(std::size_t buffer) const {
  const std::optional<std::size_t> operation = sources_[home(buffer)].operation;
  return operation ? &operations_[*operation] : nullptr;
}

const Operation* Dataflow::anchor_behind(std::size_t buffer,
                                         std::span<const std::size_t> known) const {
  std::vector<bool> needed(sources_.size());
  needed[home(buffer)] = true;
  for (const Operation& operation : ranges::views::reverse(operations_)) {
    if (!needed[operation.output()] || ranges::contains(known, operation.output())) continue;
    if (operation.is_anchor()) return &operation;
    for (const std::size_t input : operation.step->inputs) {
      if (input != no_buffer) needed[home(input)] = true;
    }
  }
  return nullptr;
}

const Operation* Dataflow::main_anchor() const {
  const Operation* anchor = anchor_behind(stores_.back().buffer);
  if (task_.slices != 1 || anchor == nullptr) return nullptr;
  const std::size_t made = anchor->output();
  const auto is_cheap = [&](const Operation& other) {
    return &other == anchor ||
           (other.map.undivided_axes.empty() && element_count(other.reduced_extents()) == 1 &&
            !other.op().properties.scores_keys);
  };
  const auto is_plain = [&](std::size_t input) {
    return input == no_buffer || anchor_behind(input, {&made, 1}) == nullptr;
  };
  const auto is_alike = [&](const Store& store) {
    return is_plain(store.buffer) &&
           task_.arguments[store.argument].box.extents == buffer(made).whole;
  };
  const bool suits = ranges::count_if(operations_, &Operation::is_anchor) <= 2 &&
                     ranges::all_of(operations_, is_cheap) && ranges::all_of(stores_, is_alike) &&
                     ranges::all_of(std::span(anchor->step->inputs).subspan(1), is_plain);
  return suits ? anchor : nullptr;
}

}  // namespace fusile::cuda::detail
